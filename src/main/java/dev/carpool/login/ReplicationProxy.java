package dev.carpool.login;

import dev.carpool.backend.LoginResult;
import dev.carpool.protocol.Messages;
import dev.carpool.transport.Transports;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;

/**
 * Joins a client to a server connection of its own and copies bytes both ways unread, as
 * replication needs. When either end closes, so does the other. Owned by the channels' event loop.
 */
public final class ReplicationProxy implements Admitted {
  private final LoginResult server;
  private final byte[] cancelKey;

  /**
   * Wraps a session, which must be started or abandoned before its channel is next read.
   *
   * @param cancelKey the body of the BackendKeyData that the client is given
   */
  public ReplicationProxy(LoginResult server, byte[] cancelKey) {
    this.server = server;
    this.cancelKey = cancelKey;
  }

  @Override
  public void start(Channel client, ByteBuf unread) {
    ByteBuf greeting = Messages.greeting(client.alloc().ioBuffer(), server.parameters(), cancelKey);
    client.pipeline().addLast(new End(server.channel()));
    server.channel().pipeline().addLast(new End(client));
    var unused = client.writeAndFlush(greeting);
    unused = server.channel().writeAndFlush(unread);
  }

  @Override
  public void abandon() {
    var unused = server.channel().close();
  }

  private static final class End extends ChannelInboundHandlerAdapter {
    private final Channel other;

    End(Channel other) {
      this.other = other;
    }

    @Override
    public void channelRead(ChannelHandlerContext ctx, Object bytes) {
      var unused = other.write(bytes, other.voidPromise());
    }

    @Override
    public void channelReadComplete(ChannelHandlerContext ctx) {
      other.flush();
    }

    @Override
    public void channelWritabilityChanged(ChannelHandlerContext ctx) {
      other.config().setAutoRead(ctx.channel().isWritable());
    }

    @Override
    public void channelInactive(ChannelHandlerContext ctx) {
      // The other end may be stuck writing, and must be read so that it takes what is left.
      other.config().setAutoRead(true);
      Transports.closeAfter(other, Unpooled.EMPTY_BUFFER);
    }

    @Override
    public void exceptionCaught(ChannelHandlerContext ctx, Throwable cause) {
      var unused = ctx.close();
    }
  }
}
