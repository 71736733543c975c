package dev.carpool.protocol;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;
import io.netty.buffer.Unpooled;
import io.netty.handler.codec.ByteToMessageDecoder;

/**
 * The bytes that a socket has delivered and nobody has consumed. It holds the socket's own buffer,
 * copies only when a message is split across reads, and holds nothing once drained. Belongs to the
 * socket's event loop.
 */
public final class Inbox {
  private ByteBuf buffer = Unpooled.EMPTY_BUFFER;

  /** Bytes that were consumed since {@link #mark}, and are kept for {@link #rewind}. */
  private int kept;

  private boolean marked;

  /** Appends a read, and takes over its release. */
  public void add(ByteBuf read) {
    buffer = ByteToMessageDecoder.MERGE_CUMULATOR.cumulate(read.alloc(), buffer, read);
  }

  /** The buffer that the indexes refer to, until the next {@link #add} or {@link #tidy}. */
  public ByteBuf buffer() {
    return buffer;
  }

  /** The index of the first unconsumed byte. */
  public int start() {
    return buffer.readerIndex() + kept;
  }

  public int limit() {
    return buffer.writerIndex();
  }

  public int available() {
    return buffer.readableBytes() - kept;
  }

  public void consume(int bytes) {
    if (marked) {
      kept += bytes;
    } else {
      buffer.skipBytes(bytes);
    }
  }

  /** Keeps what is consumed from here on, if it is not being kept already. */
  public void mark() {
    marked = true;
  }

  public boolean isMarked() {
    return marked;
  }

  public int keptBytes() {
    return kept;
  }

  /** Makes everything since the mark unconsumed again. */
  public void rewind() {
    kept = 0;
    marked = false;
  }

  public void unmark() {
    buffer.skipBytes(kept);
    rewind();
  }

  /** Gives back memory that is no longer needed. */
  public void tidy() {
    if (!buffer.isReadable()) {
      clear();
    } else if (buffer.refCnt() == 1) {
      buffer.discardSomeReadBytes();
    }
  }

  /** The size of the buffer that it holds. */
  public int capacity() {
    return buffer.capacity();
  }

  /** Moves to a buffer with room for this many unconsumed bytes, or for those that it has. */
  public void resize(ByteBufAllocator allocator, int unconsumed) {
    ByteBuf next = allocator.ioBuffer(kept + Math.max(unconsumed, available())).writeBytes(buffer);
    buffer.release();
    buffer = next;
  }

  public void clear() {
    buffer.release();
    buffer = Unpooled.EMPTY_BUFFER;
    kept = 0;
  }

  /** The length, with its header, of the message at {@code at}, whose header must have arrived. */
  public static int frameLength(ByteBuf in, int at) {
    int length = in.getInt(at + 1);
    if (length < 4 || length > Integer.MAX_VALUE - 1) {
      throw PgError.violation("invalid message length " + length);
    }
    return length + 1;
  }

  /** The end of the run of whole messages of one type that starts at {@code at}. */
  public static int endOfRun(ByteBuf in, int at, int limit, byte type) {
    int end = at;
    while (limit - end >= Messages.HEADER && in.getByte(end) == type) {
      int length = frameLength(in, end);
      if (length > limit - end) {
        break;
      }
      end += length;
    }
    return end;
  }
}
