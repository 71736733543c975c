package dev.carpool.admin.console;

import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Inbox;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.transport.Transports;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.vertx.core.Context;

/**
 * Frames a console client's messages on its own event loop, and passes them one at a time to a
 * session on the admin event loop, so that a large report holds up no pooler.
 */
final class ConsoleHandler extends ChannelInboundHandlerAdapter {
  private static final int MAX_MESSAGE = 8192;

  private final Channel channel;
  private final Context admin;
  private final ConsoleSession session;
  private final Inbox inbox = new Inbox();
  private boolean answering;

  ConsoleHandler(Channel channel, Context admin, ConsoleSession session) {
    this.channel = channel;
    this.admin = admin;
    this.session = session;
  }

  @Override
  public void channelRead(ChannelHandlerContext context, Object message) {
    received((ByteBuf) message);
  }

  /** Takes bytes from the client, and releases them. */
  void received(ByteBuf bytes) {
    inbox.add(bytes);
    next();
    if (!channel.isActive()) {
      inbox.clear();
    }
  }

  @Override
  public void channelInactive(ChannelHandlerContext context) {
    inbox.clear();
  }

  @Override
  public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
    close(Unpooled.EMPTY_BUFFER);
  }

  private void next() {
    channel.config().setAutoRead(!answering || inbox.available() <= MAX_MESSAGE);
    if (answering || inbox.available() < Messages.HEADER) {
      return;
    }
    byte type = inbox.buffer().getByte(inbox.start());
    int length = inbox.buffer().getInt(inbox.start() + 1);
    if (type == ClientMessage.TERMINATE) {
      answering = true;
      close(Unpooled.EMPTY_BUFFER);
    } else if (length < 4 || length > MAX_MESSAGE) {
      answering = true;
      ByteBuf error = Unpooled.buffer();
      PgError.violation("a console message must have 4 to " + MAX_MESSAGE + " bytes").write(error);
      close(error);
    } else if (inbox.available() > length) {
      answering = true;
      // On the heap, so that nobody needs to release it.
      ByteBuf body =
          Unpooled.buffer(length)
              .writeBytes(inbox.buffer(), inbox.start() + Messages.HEADER, length - 4);
      inbox.consume(length + 1);
      inbox.tidy();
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

  private void close(ByteBuf last) {
    Transports.closeAfter(channel, last);
  }
}
