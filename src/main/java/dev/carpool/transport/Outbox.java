package dev.carpool.transport;

import dev.carpool.memory.Holding;
import dev.carpool.protocol.Sink;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.WriteBufferWaterMark;
import org.jspecify.annotations.Nullable;

/**
 * What is to be written to one socket. Long ranges go as slices of the buffer that they arrived in.
 * Short ones are gathered in one buffer, which costs less than a slice and an iovec for each.
 * Belongs to the socket's event loop.
 */
public final class Outbox implements Sink {
  private static final int SLICE_BYTES = 2048;
  private static final int UNCHARGED_BYTES = 1024;
  private static final int FLUSH_BYTES = 64 * 1024;
  private static final WriteBufferWaterMark WATER_MARK =
      new WriteBufferWaterMark(128 * 1024, 256 * 1024);

  private final Channel channel;
  private final Loop loop;
  private final boolean toServer;
  private @Nullable ByteBuf gathered;
  private int sizeHint = 256;
  private long pushed;
  private long flushed;
  private boolean scheduled;
  private boolean held;

  /** What the peer had not taken at the last flush, until it has taken all. */
  private long unsent;

  private boolean watching;

  public static Outbox toClient(Channel channel, Loop loop) {
    return new Outbox(channel, loop, false);
  }

  public static Outbox toServer(Channel channel, Loop loop) {
    return new Outbox(channel, loop, true);
  }

  private Outbox(Channel channel, Loop loop, boolean toServer) {
    this.toServer = toServer;
    this.channel = channel;
    this.loop = loop;
    channel.config().setWriteBufferWaterMark(WATER_MARK);
  }

  /** A buffer to append to, valid until the next call on this outbox, which releases it. */
  public ByteBuf buffer() {
    schedule();
    if (gathered == null) {
      gathered = channel.alloc().ioBuffer(sizeHint);
    }
    return gathered;
  }

  @Override
  public void forward(ByteBuf source, int start, int end) {
    int length = end - start;
    if (length < SLICE_BYTES || held) {
      buffer().writeBytes(source, start, length);
    } else {
      schedule();
      push();
      write(source.retainedSlice(start, length));
    }
    if (position() - flushed >= FLUSH_BYTES && !held) {
      flush();
    }
  }

  /** The number of bytes given to this outbox so far. */
  public long position() {
    return pushed + (gathered == null ? 0 : gathered.readableBytes());
  }

  /** Takes back everything after {@code position}, unless some of it has left. */
  public boolean rewind(long position) {
    if (position < pushed) {
      return false;
    }
    if (gathered != null) {
      gathered.writerIndex((int) (position - pushed));
    }
    return true;
  }

  /** Keeps all that follows from leaving, so that it can be rewound, until {@link #letGo}. */
  public void hold() {
    push();
    held = true;
  }

  public void letGo() {
    held = false;
    schedule();
  }

  /** Whether the peer is keeping up. */
  public boolean isWritable() {
    return (channel.isWritable() && !isOverShare()) || !channel.isActive();
  }

  /** Roughly how many bytes wait for a peer that is not keeping up. */
  public long backlog() {
    return unsent;
  }

  public void flush() {
    if (!held) {
      push();
    }
    if (flushed != pushed) {
      flushed = pushed;
      channel.flush();
      measure();
    }
  }

  /** Closes the socket once the peer has read what is left, or has stalled. */
  public void close() {
    flush();
    if (isOverShare()) {
      var unused = channel.close();
    } else {
      Transports.closeAfter(channel, Unpooled.EMPTY_BUFFER);
    }
  }

  void endTurn() {
    scheduled = false;
    flush();
  }

  private boolean isOverShare() {
    return unsent > 0 && loop.memory.isShortOfBuffers() && unsent > loop.memory.share();
  }

  /**
   * Charges for a backlog. Netty reports only the crossing of a water mark, so an empty write
   * behind the backlog tells when it has gone.
   */
  private void measure() {
    long pending =
        !channel.isActive()
            ? 0
            : channel.isWritable()
                ? WATER_MARK.high() + 1 - channel.bytesBeforeUnwritable()
                : WATER_MARK.low() + channel.bytesBeforeWritable();
    pending = pending < UNCHARGED_BYTES ? 0 : pending;
    if (pending != unsent) {
      loop.memory.charge(Holding.UNSENT, pending - unsent);
      unsent = pending;
    }
    if (pending > 0 && !watching) {
      watching = true;
      var unused =
          channel
              .writeAndFlush(Unpooled.EMPTY_BUFFER)
              .addListener(done -> loop.atEndOfTurn(this::drained));
    }
    if (pending > 0 && loop.memory.isExceeded(Holding.Kind.BUFFER)) {
      loop.reviewMemory();
    }
  }

  private void drained() {
    watching = false;
    measure();
    channel.pipeline().fireChannelWritabilityChanged();
  }

  private void schedule() {
    if (!scheduled) {
      scheduled = true;
      loop.flushAtEndOfTurn(this, toServer);
    }
  }

  private void push() {
    ByteBuf bytes = gathered;
    if (bytes != null) {
      gathered = null;
      sizeHint = Math.min(Math.max(256, 2 * bytes.readableBytes()), 16 * 1024);
      write(bytes);
    }
  }

  private void write(ByteBuf bytes) {
    pushed += bytes.readableBytes();
    if (channel.isActive()) {
      var unused = channel.write(bytes, channel.voidPromise());
    } else {
      bytes.release();
    }
  }
}
