package dev.carpool.backend;

import dev.carpool.protocol.Messages;
import dev.carpool.protocol.OwnReply;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.transport.Loop;
import io.netty.buffer.ByteBuf;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Finds changes by reading the catalogs: to casts, operators and their families, domains, enums and
 * event triggers. It also covers the newest routines, whose rows a backend can read in the instant
 * between a commit and the news of it. Belongs to the connection's event loop.
 */
final class DdlAudit implements OwnReply {
  /**
   * It runs behind {@link InternalQuery#shield}. No index finds domains, so between scans of a
   * large pg_type it reads those that it knows, $1, and the types that are newer than the scan, $2.
   * The last column scans the index by which a {@link DdlWatch} knows that its counts have not been
   * reset.
   */
  static final String SQL =
      """
      WITH domains AS (
        SELECT oid, xmin FROM pg_type WHERE typtype <> ALL ('{b,c,p}') AND $2::oid = 0
        UNION ALL SELECT oid, xmin FROM pg_type WHERE typtype <> ALL ('{b,c,p}') AND $2 <> 0 AND oid = ANY ($1::oid[])
        UNION ALL SELECT oid, xmin FROM pg_type WHERE typtype <> ALL ('{b,c,p}') AND $2 <> 0 AND oid > $2)
      SELECT concat(count(*), ':', sum(hashtext(xmin::text))),
        (SELECT concat(sum(hashtext(xmin::text)))
          FROM (SELECT xmin FROM pg_proc WHERE oid >= 16384 ORDER BY oid DESC LIMIT 1000) AS newest),
        (SELECT reltuples::int8 FROM pg_class WHERE oid = 1247),
        (SELECT max(oid) FROM pg_type),
        CASE WHEN (SELECT count(*) FROM domains) <= 4096 THEN ARRAY(SELECT oid FROM domains) END,
        (SELECT tgname FROM pg_trigger WHERE oid = 0)
      FROM (
        SELECT xmin FROM domains
        UNION ALL SELECT xmin FROM pg_constraint WHERE contypid >= 16384
        UNION ALL SELECT xmin FROM pg_cast WHERE oid >= 16384
        UNION ALL SELECT xmin FROM pg_operator WHERE oid >= 16384
        UNION ALL SELECT xmin FROM pg_amproc WHERE oid >= 16384
        UNION ALL SELECT xmin FROM pg_event_trigger) AS objects""";

  /** All types are scanned at most once a second for each so many. */
  private static final int TYPES_PER_SECOND = 10_000;

  private static final long REFUSAL_NANOS = TimeUnit.MINUTES.toNanos(1);

  private final Loop loop;
  private final Consumer<Boolean> onChange;
  private @Nullable String objects;
  private @Nullable String routines;
  private String domains = "{}";
  private String newestType = "0";
  private long scanAt;
  private long allowedAt;
  private boolean succeeded;

  /** {@code onChange} hears whether routines are among what may have changed. */
  DdlAudit(Loop loop, Consumer<Boolean> onChange) {
    this.loop = loop;
    this.onChange = onChange;
    scanAt = loop.now();
    allowedAt = scanAt;
  }

  /**
   * Has the next audit scan all types, since a column may now have one that the last scan missed.
   */
  void forgetTypes() {
    scanAt = loop.now();
  }

  /**
   * Whether an audit may be sent. For a while after a refusal, all that the backend runs is probed
   * instead.
   */
  boolean isAllowed() {
    return loop.now() - allowedAt >= 0;
  }

  /** Whether an audit has succeeded since this was last asked. */
  boolean takeSuccess() {
    boolean taken = succeeded;
    succeeded = false;
    return taken;
  }

  /** The parameters for an audit that is being sent. */
  String[] begin() {
    if (loop.now() - scanAt >= 0) {
      domains = "{}";
      newestType = "0";
    }
    return new String[] {domains, newestType};
  }

  @Override
  public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
    int body = start + Messages.HEADER;
    if (type == ServerMessage.DATA_ROW) {
      compare(Messages.readRow(in, body));
    } else if (type == ServerMessage.ERROR) {
      allowedAt =
          loop.now() + (DdlWatch.isRefusal(PgError.read(in, body, end)) ? REFUSAL_NANOS : 0);
      onChange.accept(true);
    }
  }

  private void compare(@Nullable String[] row) {
    if (!Objects.equals(objects, row[0]) || !Objects.equals(routines, row[1])) {
      onChange.accept(!Objects.equals(routines, row[1]));
    }
    objects = row[0];
    routines = row[1];
    succeeded = true;
    long seconds = Long.parseLong(Objects.requireNonNull(row[2])) / TYPES_PER_SECOND;
    String found = row[4];
    if (newestType.equals("0") && seconds > 0 && found != null) {
      scanAt = loop.now() + TimeUnit.SECONDS.toNanos(seconds);
      domains = found;
      newestType = Objects.requireNonNull(row[3]);
    }
  }
}
