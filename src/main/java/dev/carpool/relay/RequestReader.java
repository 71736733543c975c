package dev.carpool.relay;

import static dev.carpool.protocol.ClientMessage.BIND;
import static dev.carpool.protocol.ClientMessage.CLOSE;
import static dev.carpool.protocol.ClientMessage.COPY_DATA;
import static dev.carpool.protocol.ClientMessage.COPY_DONE;
import static dev.carpool.protocol.ClientMessage.COPY_FAIL;
import static dev.carpool.protocol.ClientMessage.DESCRIBE;
import static dev.carpool.protocol.ClientMessage.EXECUTE;
import static dev.carpool.protocol.ClientMessage.FLUSH;
import static dev.carpool.protocol.ClientMessage.FUNCTION_CALL;
import static dev.carpool.protocol.ClientMessage.PARSE;
import static dev.carpool.protocol.ClientMessage.QUERY;
import static dev.carpool.protocol.ClientMessage.SYNC;
import static dev.carpool.protocol.ClientMessage.TERMINATE;

import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Inbox;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.Sink;
import dev.carpool.protocol.SqlState;
import io.netty.buffer.ByteBuf;
import org.jspecify.annotations.Nullable;

/**
 * Frames what a client sends. SQL is assembled so that it can be read; of any other large message
 * only the start is, and the rest streams. Belongs to the client's event loop.
 */
public final class RequestReader {
  /** A longer Query or Parse streams unread, which pins its client. */
  private static final int MAX_STATEMENT_BYTES =
      (int) Math.min(8 << 20, Runtime.getRuntime().maxMemory() / 20);

  private static final int PREFIX_BYTES = 64 * 1024;

  /** PostgreSQL's own limits. */
  private static final int MAX_SMALL_BYTES = 10_001;

  private static final int MAX_LARGE_BYTES = 1 << 30;

  public final Inbox inbox = new Inbox();
  private byte type;
  private int length;
  private int needed;
  private int streamLeft;
  private @Nullable Sink streamSink;
  private @Nullable Sink watcher;

  /** Passes on what has arrived of a streaming message, then says if the next one can be read. */
  public boolean next() {
    if (streamLeft > 0) {
      pass(inbox.start());
    }
    if (streamLeft > 0 || inbox.available() < Messages.HEADER) {
      return false;
    }
    type = in().getByte(inbox.start());
    length = Inbox.frameLength(in(), inbox.start());
    if (length > limitOf(type)) {
      throw PgError.fatal(SqlState.PROTOCOL_VIOLATION, "invalid message length " + (length - 1));
    }
    boolean sql = (type == QUERY || type == PARSE) && length <= MAX_STATEMENT_BYTES;
    needed = type == COPY_DATA ? Messages.HEADER : sql ? length : Math.min(length, PREFIX_BYTES);
    return inbox.available() >= needed;
  }

  public byte type() {
    return type;
  }

  /** The buffer that the indexes refer to. It stays the inbox's to release. */
  public ByteBuf in() {
    return inbox.buffer();
  }

  /** The length of the message, with its header. */
  public int length() {
    return length;
  }

  public int body() {
    return inbox.start() + Messages.HEADER;
  }

  /** The end of the message, or of what has arrived of it. */
  public int end() {
    return inbox.start() + Math.min(length, inbox.available());
  }

  boolean isOversized() {
    return length > MAX_STATEMENT_BYTES;
  }

  /** Whether only part of a message has been passed on, so that nothing may be put after it. */
  public boolean isMidMessage() {
    return streamLeft > 0 && streamSink != null;
  }

  /** How much must be in the inbox for the message that {@link #next} last met to be read. */
  public int needed() {
    return inbox.available() < Messages.HEADER ? 0 : needed;
  }

  /** Shows the whole of the present message to a reader, as it is passed on. */
  void watch(Sink reader) {
    watcher = reader;
  }

  /** Consumes the message, and sends it on from the index {@code from}. */
  void forward(@Nullable Sink sink, int from) {
    streamSink = sink;
    streamLeft = length;
    needed = 0;
    pass(from);
  }

  void forward(Sink sink) {
    if (type == COPY_DATA) {
      length =
          Math.max(
              length, Inbox.endOfRun(in(), inbox.start(), inbox.limit(), type) - inbox.start());
    }
    forward(sink, inbox.start());
  }

  public void drop() {
    forward(null, inbox.start());
  }

  /** Makes everything since the inbox's mark unread again. */
  void rewind() {
    inbox.rewind();
    watcher = null;
    streamLeft = 0;
  }

  /** Whether the client sent more behind its first unread request, without awaiting the answer. */
  public boolean hasSecondRequest() {
    boolean ended = false;
    for (long at = inbox.start(); at + Messages.HEADER <= inbox.limit(); ) {
      byte next = in().getByte((int) at);
      if (ended && (next == QUERY || next == PARSE || next == BIND || next == FUNCTION_CALL)) {
        return true;
      }
      ended |= ClientMessage.endsRequest(next);
      at += 1L + Math.max(4, in().getInt((int) at + 1));
    }
    return false;
  }

  /** Whether a message of this type has begun to arrive behind the present one. */
  public boolean isFollowedBy(byte next) {
    return inbox.available() > length && in().getByte(inbox.start() + length) == next;
  }

  /** Whether nothing has arrived behind the present message. */
  boolean isLast() {
    return inbox.available() == length;
  }

  /** Whether nothing is left to relay, but perhaps a Terminate. */
  public boolean isDrained() {
    return streamLeft == 0
        && (inbox.available() == 0
            || (inbox.available() == Messages.HEADER && endsWithTerminate()));
  }

  /** Whether a whole message other than Terminate is next. */
  public boolean hasMore() {
    return next() && type != TERMINATE;
  }

  /** Whether the last thing that arrived is a Terminate. */
  public boolean endsWithTerminate() {
    int at = inbox.limit() - Messages.HEADER;
    return at >= inbox.start() && in().getByte(at) == TERMINATE && in().getInt(at + 1) == 4;
  }

  private void pass(int from) {
    int bytes = Math.min(streamLeft, inbox.available());
    int end = inbox.start() + bytes;
    if (streamSink != null && from < end) {
      streamSink.forward(in(), from, end);
    }
    if (watcher != null) {
      watcher.forward(in(), inbox.start(), end);
      watcher = bytes < streamLeft ? watcher : null;
    }
    inbox.consume(bytes);
    streamLeft -= bytes;
  }

  private static int limitOf(byte type) {
    return switch (type) {
      case QUERY, PARSE, BIND, FUNCTION_CALL, COPY_DATA -> MAX_LARGE_BYTES;
      case DESCRIBE, EXECUTE, CLOSE, FLUSH, SYNC, TERMINATE, COPY_DONE, COPY_FAIL ->
          MAX_SMALL_BYTES;
      default ->
          throw PgError.fatal(
              SqlState.PROTOCOL_VIOLATION, "invalid frontend message type " + (type & 0xff));
    };
  }
}
