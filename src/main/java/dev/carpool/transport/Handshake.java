package dev.carpool.transport;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandler;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.handler.ssl.SslHandler;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.io.EOFException;
import java.net.ProtocolException;
import java.util.function.Consumer;
import java.util.function.LongConsumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The turn-taking start of a connection, as reads that return futures, so that a login can be
 * written in the order in which it happens. One read is outstanding at a time. Owned by the
 * channel's event loop.
 */
public final class Handshake extends ChannelInboundHandlerAdapter {
  private final Channel channel;
  private final int maxUnread;
  private final Promise<Void> ended = Promise.promise();
  private ByteBuf unread = Unpooled.EMPTY_BUFFER;
  private @Nullable Promise<Void> reader;
  private LongConsumer onRead = bytes -> {};
  private int wanted;
  private long askedAt;

  /** Takes over the channel's input, of which at most {@code maxUnread} bytes may pile up. */
  public Handshake(Channel channel, int maxUnread) {
    this.maxUnread = maxUnread;
    this.channel = channel;
    channel.pipeline().addLast(this);
  }

  public Channel channel() {
    return channel;
  }

  /** Names who is told the size of each read. */
  public void onRead(LongConsumer listener) {
    onRead = listener;
  }

  /** Succeeds at {@link #finish}; fails when the connection breaks or {@link #abort} is called. */
  public Future<Void> ended() {
    return ended.future();
  }

  /** The next bytes, in a heap buffer that needs no release. */
  public Future<ByteBuf> take(int length) {
    return await(length)
        .map(
            ready -> {
              byte[] bytes = new byte[length];
              unread.readBytes(bytes);
              return Unpooled.wrappedBuffer(bytes);
            });
  }

  /** The next byte, which stays unread. */
  public Future<Byte> peek() {
    return await(1).map(ready -> unread.getByte(unread.readerIndex()));
  }

  public boolean hasUnread() {
    return unread.isReadable();
  }

  /** The nanoseconds for which the next move has been the peer's; zero if it is not. */
  public long keptWaiting(long now) {
    SslHandler tls = channel.pipeline().get(SslHandler.class);
    boolean waiting =
        reader != null
            || (tls != null && !tls.handshakeFuture().isDone())
            || channel.pipeline().get(ProxyHeader.class) != null;
    return waiting ? now - askedAt : 0;
  }

  /** Queues what the writer appends, without flushing. */
  public void write(Consumer<ByteBuf> writer) {
    ByteBuf out = channel.alloc().ioBuffer(256);
    try {
      writer.accept(out);
    } catch (RuntimeException e) {
      out.release();
      throw e;
    }
    var unused = channel.write(out, channel.voidPromise());
  }

  /** Sends what the writer appends. */
  public void send(Consumer<ByteBuf> writer) {
    write(writer);
    channel.flush();
  }

  /** Starts TLS, which is given any bytes not yet read: none of them counts as decrypted. */
  public Future<Void> secure(Supplier<SslHandler> handler) {
    if (ended.future().failed()) {
      return ended.future();
    }
    SslHandler tls = handler.get();
    // The owner's deadline covers the whole login.
    tls.setHandshakeTimeoutMillis(0);
    Future<Void> secured = Transports.completion(tls.handshakeFuture());
    interpose(tls);
    return secured;
  }

  /** Fails the read in progress and all later ones. The channel is left for its owner to close. */
  public void abort(Throwable cause) {
    Promise<Void> waiting = reader;
    reader = null;
    ended.tryFail(cause);
    if (waiting != null) {
      waiting.fail(cause);
    }
  }

  /** Leaves the pipeline and returns the bytes not yet read, which the caller releases. */
  public ByteBuf finish() {
    ByteBuf rest = takeUnread();
    channel.pipeline().remove(this);
    ended.tryComplete();
    return rest;
  }

  /** Puts handlers in front of this one and gives them the bytes not yet read. */
  void interpose(ChannelHandler... handlers) {
    ByteBuf rest = takeUnread();
    askedAt = System.nanoTime();
    String name = channel.pipeline().context(this).name();
    for (ChannelHandler handler : handlers) {
      channel.pipeline().addBefore(name, null, handler);
    }
    if (rest.isReadable()) {
      channel.pipeline().fireChannelRead(rest).fireChannelReadComplete();
    }
  }

  @Override
  public void channelRead(ChannelHandlerContext ctx, Object message) {
    ByteBuf bytes = (ByteBuf) message;
    if (ended.future().isComplete()) {
      bytes.release();
      return;
    }
    // On the heap, so that a login that is cut short by shutdown holds no pooled buffer.
    if (!unread.isReadable()) {
      unread = Unpooled.buffer(bytes.readableBytes());
    }
    int size = bytes.readableBytes();
    unread.discardSomeReadBytes().writeBytes(bytes);
    bytes.release();
    onRead.accept(size);
    deliver();
    if (unread.readableBytes() > maxUnread) {
      abort(new ProtocolException("more than " + maxUnread + " bytes arrived ahead of the login"));
    }
  }

  @Override
  public void channelInactive(ChannelHandlerContext ctx) {
    abort(new EOFException("the connection was closed"));
  }

  @Override
  public void exceptionCaught(ChannelHandlerContext ctx, Throwable cause) {
    abort(cause);
  }

  @Override
  public void handlerRemoved(ChannelHandlerContext ctx) {
    takeUnread().release();
  }

  private Future<Void> await(int length) {
    // What arrived before the connection closed still counts: it may say why.
    if (unread.readableBytes() >= length) {
      return Future.succeededFuture();
    }
    if (ended.future().failed()) {
      return ended.future();
    }
    Promise<Void> promise = Promise.promise();
    reader = promise;
    wanted = length;
    askedAt = System.nanoTime();
    return promise.future();
  }

  private void deliver() {
    Promise<Void> waiting = reader;
    if (waiting != null && unread.readableBytes() >= wanted) {
      reader = null;
      waiting.complete();
    }
  }

  private ByteBuf takeUnread() {
    ByteBuf rest = unread;
    unread = Unpooled.EMPTY_BUFFER;
    if (rest.isReadable()) {
      return rest;
    }
    rest.release();
    return Unpooled.EMPTY_BUFFER;
  }
}
