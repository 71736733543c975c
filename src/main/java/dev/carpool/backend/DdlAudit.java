package dev.carpool.backend;

import dev.carpool.protocol.Messages;
import dev.carpool.protocol.OwnReply;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.transport.Loop;
import io.netty.buffer.ByteBuf;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Finds the changes that leave no trace for a {@link DdlWatch}: to casts, domains' defaults, event
 * triggers and operator families. It has to read those catalogs, so it rides behind a check only
 * about once a second, and less often if there are very many types. Belongs to the connection's
 * event loop.
 */
final class DdlAudit implements OwnReply {
  static final String SQL =
      """
      SELECT (SELECT @count(*) FROM @pg_type), @concat(@count(*), ':', @sum(@hashtext(@concat(xmin)))) FROM (
        SELECT xmin FROM @pg_type WHERE @chareq(typtype, 'd')
        UNION ALL SELECT xmin FROM @pg_cast WHERE oid OPERATOR(@>=) 16384::@oid
        UNION ALL SELECT xmin FROM @pg_amproc WHERE oid OPERATOR(@>=) 16384::@oid
        UNION ALL SELECT xmin FROM @pg_event_trigger) AS objects"""
          .replace("@", "pg_catalog.");

  private static final long PERIOD_NANOS = TimeUnit.SECONDS.toNanos(1);
  private static final int TYPES_PER_PERIOD = 10_000;

  private final Loop loop;
  private final Runnable onChange;
  private @Nullable String state;
  private long dueAt;
  private boolean refused;

  DdlAudit(Loop loop, Runnable onChange) {
    this.loop = loop;
    this.onChange = onChange;
    dueAt = loop.now();
  }

  boolean isDue() {
    return !refused && loop.now() - dueAt >= 0;
  }

  /** Starts an audit if one is due. */
  boolean begin() {
    boolean due = isDue();
    dueAt = due ? loop.now() + PERIOD_NANOS : dueAt;
    return due;
  }

  @Override
  public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
    int body = start + Messages.HEADER;
    if (type == ServerMessage.DATA_ROW) {
      @Nullable String[] row = Messages.readRow(in, body);
      dueAt += Long.parseLong(Objects.requireNonNull(row[0])) / TYPES_PER_PERIOD * PERIOD_NANOS;
      if (state != null && !state.equals(row[1])) {
        onChange.run();
      }
      state = row[1];
    } else if (type == ServerMessage.ERROR) {
      refused = DdlWatch.isRefusal(PgError.read(in, body, end));
    }
  }
}
