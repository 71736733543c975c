package dev.carpool.frontend;

import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.stats.ClientCloseReason;
import io.netty.buffer.ByteBuf;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.handler.codec.DecoderException;
import java.io.IOException;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Gives a client its socket's events, on its event loop. */
public final class ClientHandler extends ChannelInboundHandlerAdapter {
  private static final Logger LOG = LoggerFactory.getLogger(ClientHandler.class);

  private final ClientConnection client;

  public ClientHandler(ClientConnection client) {
    this.client = client;
  }

  @Override
  public void channelRead(ChannelHandlerContext context, Object message) {
    client.received((ByteBuf) message);
  }

  @Override
  public void channelWritabilityChanged(ChannelHandlerContext context) {
    if (context.channel().isWritable()) {
      // This can fire inside a flush, in the middle of the client's own work.
      client.active();
      context.executor().execute(client::advance);
    }
  }

  @Override
  public void channelInactive(ChannelHandlerContext context) {
    client.disconnected();
  }

  @Override
  public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
    if (cause instanceof IOException || cause instanceof DecoderException) {
      var unused = context.close();
    } else {
      LOG.error("closing client {}", client.id(), cause);
      client.close(
          ClientCloseReason.PROTOCOL_ERROR,
          PgError.fatal(SqlState.INTERNAL_ERROR, "internal error in Carpool; see its log"));
    }
  }
}
