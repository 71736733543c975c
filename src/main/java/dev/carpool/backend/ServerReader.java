package dev.carpool.backend;

import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Inbox;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.Sink;
import dev.carpool.protocol.SqlState;
import dev.carpool.stats.ServerCloseReason;
import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import java.io.IOException;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Frames what a server sends, and hands each message to whoever is owed it. Rows and anything large
 * stream through without being assembled. Runs on the connection's event loop.
 */
public final class ServerReader extends ChannelInboundHandlerAdapter {
  private static final Logger LOG = LoggerFactory.getLogger(ServerReader.class);

  /** Above a RowDescription of the widest row. */
  private static final int MAX_WHOLE_BYTES = 256 * 1024;

  private final ServerConnection server;
  private final Inbox inbox = new Inbox();
  private int streamLeft;
  private byte streamType;
  private @Nullable Sink streamSink;

  ServerReader(ServerConnection server) {
    this.server = server;
  }

  /** The connection that reads from a channel, unless the channel is proxied or closed. */
  public static @Nullable ServerConnection serverOf(Channel channel) {
    ServerReader reader = channel.pipeline().get(ServerReader.class);
    return reader == null ? null : reader.server;
  }

  boolean isMidMessage() {
    return streamLeft > 0;
  }

  @Override
  public void channelRead(ChannelHandlerContext context, Object message) {
    inbox.add((ByteBuf) message);
    drain();
  }

  void drain() {
    try {
      while (server.isOpen() && !server.isHeld() && inbox.available() > 0 && step()) {
        // Each step consumes a message, a run of rows, or part of one.
      }
    } finally {
      if (server.isOpen()) {
        inbox.tidy();
      } else {
        inbox.clear();
      }
    }
    server.progressed();
  }

  @Override
  public void channelWritabilityChanged(ChannelHandlerContext context) {
    if (context.channel().isWritable()) {
      // This can fire inside a flush, in the middle of the holder's own work.
      context.executor().execute(server::progressed);
    }
  }

  @Override
  public void channelInactive(ChannelHandlerContext context) {
    inbox.clear();
    server.disconnected();
  }

  @Override
  public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
    // A failed write is reported inside the flush, so the holder hears only once the channel
    // closes.
    if (!(cause instanceof IOException)) {
      LOG.warn("closing server connection {}", server.pid(), cause);
    }
    var unused = context.close();
  }

  private boolean step() {
    ByteBuf in = inbox.buffer();
    int start = inbox.start();
    int available = inbox.available();
    if (streamLeft > 0) {
      stream(in, start, available);
      return true;
    }
    if (available < Messages.HEADER) {
      return false;
    }
    byte type = in.getByte(start);
    int length = Inbox.frameLength(in, start);
    Reply reply = server.replies.head();
    // CopyData has the same type in both directions.
    boolean row = type == ServerMessage.DATA_ROW || type == ClientMessage.COPY_DATA;
    boolean large = length > MAX_WHOLE_BYTES && !server.state.isRestoring();
    if ((row || large) && (reply == null || !reply.readsRows() || !reply.hasRoomFor(length))) {
      streamType = type;
      streamSink = reply == null ? null : reply.sink(type);
      int run = row ? Inbox.endOfRun(in, start, start + available, type) - start : 0;
      streamLeft = Math.max(length, run);
      stream(in, start, available);
      return true;
    }
    if (available < length) {
      return false;
    }
    inbox.consume(length);
    dispatch(type, in, start, start + length, reply);
    return true;
  }

  private void stream(ByteBuf in, int start, int available) {
    int length = Math.min(streamLeft, available);
    inbox.consume(length);
    streamLeft -= length;
    if (streamSink != null) {
      streamSink.forward(in, start, start + length);
    }
    if (streamLeft == 0) {
      streamSink = null;
      if (streamType != ServerMessage.NOTICE && server.isOpen()) {
        server.replies.received(streamType);
      }
    }
  }

  private void dispatch(byte type, ByteBuf in, int start, int end, @Nullable Reply reply) {
    int body = start + Messages.HEADER;
    if (type == ServerMessage.READY_FOR_QUERY) {
      server.ready(in.getByte(body));
    } else if (type == ServerMessage.PARAMETER_STATUS) {
      String name = Messages.readString(in, body, end);
      server.report(name, Messages.readString(in, body + name.length() + 1, end));
    } else if (type == ServerMessage.NOTICE && isLastWord(PgError.read(in, body, end))) {
      server.fail(PgError.read(in, body, end).asFatal(), false, ServerCloseReason.LOST);
    } else if (type == ServerMessage.NOTIFICATION
        || (type == ServerMessage.NOTICE && reply == null)) {
      LeaseHolder holder = server.holder();
      if (holder != null && !(type == ServerMessage.NOTIFICATION && server.state.hasStrays())) {
        holder.unprompted(type, in, start, end);
      }
    } else if (type != ServerMessage.ERROR || !endsConnection(PgError.read(in, body, end))) {
      if (reply != null) {
        reply.read(type, in, start, end, server.replies.subject());
      }
      if (type != ServerMessage.NOTICE && server.isOpen()) {
        server.replies.received(type);
      }
    }
  }

  /** After a crash or an immediate shutdown, a backend exits with a mere warning. */
  private static boolean isLastWord(PgError notice) {
    return notice.routine().equals("quickdie");
  }

  /**
   * Fails the connection at a fatal error, or at one in a restore, after which the server skips
   * what the holder sent. Returns whether it did.
   */
  private boolean endsConnection(PgError error) {
    EarlyEnd ending = server.ending();
    boolean restoring = server.state.isRestoring() || ending != null;
    if (error.isFatal()) {
      boolean wasIdle = error.sqlState().equals(SqlState.IDLE_SESSION_TIMEOUT);
      server.fail(error, restoring || wasIdle, ServerCloseReason.LOST);
    } else if (restoring && (ending == null || !ending.synced)) {
      server.fail(error, true, ServerCloseReason.UNCLEAN);
    }
    return !server.isOpen();
  }
}
