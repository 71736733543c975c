package dev.carpool.frontend;

import io.netty.buffer.ByteBuf;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.handler.codec.DecoderException;
import java.io.IOException;

/** Gives a client its socket's events, on its event loop. */
final class ClientHandler extends ChannelInboundHandlerAdapter {

  private final ClientConnection client;

  ClientHandler(ClientConnection client) {
    this.client = client;
  }

  @Override
  public void channelRead(ChannelHandlerContext context, Object message) {
    client.onReceived((ByteBuf) message);
  }

  @Override
  public void channelWritabilityChanged(ChannelHandlerContext context) {
    if (context.channel().isWritable()) {
      // This can fire inside a flush, in the middle of the client's own work.
      context.executor().execute(client::onWritable);
    }
  }

  @Override
  public void channelInactive(ChannelHandlerContext context) {
    client.onDisconnected();
  }

  @Override
  public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
    if (cause instanceof IOException || cause instanceof DecoderException) {
      var unused = context.close();
    } else {
      client.abort(cause);
    }
  }
}
