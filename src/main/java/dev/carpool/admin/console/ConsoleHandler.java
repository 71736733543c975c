package dev.carpool.admin.console;

import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFutureListener;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.Promise;

/**
 * Frames a console client's messages on its own event loop, and passes them one at a time to a
 * session on the admin event loop, so that a large report holds up no pooler.
 */
final class ConsoleHandler extends ChannelInboundHandlerAdapter {
  static final int MAX_MESSAGE = 8192;

  private final Channel channel;
  private final Context admin;
  private final ConsoleSession session;

  /** On the heap, so that nobody needs to release it. */
  private final ByteBuf input = Unpooled.buffer();

  private boolean answering;

  ConsoleHandler(Channel channel, Context admin, ConsoleParser commands, String user) {
    this.channel = channel;
    this.admin = admin;
    this.session = new ConsoleSession(commands, user, this::send);
  }

  @Override
  public void channelRead(ChannelHandlerContext context, Object message) {
    received((ByteBuf) message);
  }

  /** Takes bytes from the client, and releases them. */
  void received(ByteBuf bytes) {
    input.discardSomeReadBytes().writeBytes(bytes);
    bytes.release();
    next();
  }

  @Override
  public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
    close(Unpooled.EMPTY_BUFFER);
  }

  private void next() {
    channel.config().setAutoRead(!answering || input.readableBytes() <= MAX_MESSAGE);
    if (answering || input.readableBytes() < Messages.HEADER) {
      return;
    }
    char type = (char) input.getUnsignedByte(input.readerIndex());
    int length = input.getInt(input.readerIndex() + 1);
    if (type == 'X') {
      answering = true;
      close(Unpooled.EMPTY_BUFFER);
    } else if (length < 4 || length > MAX_MESSAGE) {
      answering = true;
      ByteBuf error = Unpooled.buffer();
      PgError.fatal(
              SqlState.PROTOCOL_VIOLATION,
              "a console message must have 4 to " + MAX_MESSAGE + " bytes")
          .write(error);
      close(error);
    } else if (input.readableBytes() > length) {
      answering = true;
      ByteBuf body =
          Unpooled.buffer(length).writeBytes(input.skipBytes(Messages.HEADER), length - 4);
      admin.runOnContext(
          unused ->
              session
                  .handle(type, body)
                  .onComplete(
                      done -> channel.eventLoop().execute(this::answered),
                      failure -> close(Unpooled.EMPTY_BUFFER)));
    }
  }

  private void answered() {
    answering = false;
    next();
  }

  private Future<?> send(ByteBuf bytes) {
    Promise<Void> written = Promise.promise();
    channel
        .writeAndFlush(bytes)
        .addListener(
            result -> admin.runOnContext(unused -> written.complete(null, result.cause())));
    return written.future();
  }

  private void close(ByteBuf last) {
    channel.writeAndFlush(last).addListener(ChannelFutureListener.CLOSE);
  }
}
