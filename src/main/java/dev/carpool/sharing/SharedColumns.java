package dev.carpool.sharing;

import dev.carpool.session.PreparedStatement;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import org.jspecify.annotations.Nullable;

/**
 * Lets a read of one batch have the description of the read before it, if both run one statement in
 * one format. PostgreSQL fails a Bind rather than change the columns that a Parse gave. Belongs to
 * the batch's event loop.
 */
final class SharedColumns {
  private @Nullable PreparedStatement statement;
  private int format;
  private byte[] description = {};

  /**
   * Whether the next read need not ask. If it must, it is the one that later reads follow.
   *
   * @param nextFormat that of all its columns, or -1 if that is not known
   */
  boolean serves(@Nullable PreparedStatement next, int nextFormat) {
    boolean same = next != null && next == statement && nextFormat == format && format >= 0;
    statement = next;
    format = nextFormat;
    return same;
  }

  /** The statement may have other columns from here on. */
  void forget() {
    statement = null;
  }

  /** Keeps the answer to a read's Describe. The caller releases the buffer. */
  void keep(ByteBuf in, int start, int end) {
    description = ByteBufUtil.getBytes(in, start, end - start);
  }

  void writeTo(ByteBuf out) {
    out.writeBytes(description);
  }
}
