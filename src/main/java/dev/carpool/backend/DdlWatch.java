package dev.carpool.backend;

import dev.carpool.protocol.Messages;
import dev.carpool.protocol.OwnReply;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.session.Parameters;
import dev.carpool.transport.Loop;
import io.netty.buffer.ByteBuf;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Tells whether anybody's DDL may have changed what one backend has run since it was last asked.
 * Belongs to the connection's event loop.
 *
 * <p>The check reads the backend's own counts of index scans. It needs no privilege, reads no table
 * and waits for no lock, so it can run in a client's transaction.
 *
 * <p>A backend remembers a look-up of a relation that found nothing, and forgets it at any change
 * to a relation. The check repeats one, and sees whether it had to read the catalog again. Other
 * objects can affect a statement only once the backend has read their rows. If it may have read
 * any, a {@link DdlAudit} is owed.
 *
 * <p>The counts return to zero about once a second, but only where the backend becomes idle.
 */
public final class DdlWatch implements OwnReply {
  /**
   * The numbers are OIDs of indexes: that of the look-up; those by which routines, types, casts,
   * operators, their families and event triggers are read; and one that each audit scans.
   */
  private static final String COUNTS =
      """
      #(3455), CASE WHEN @pg_filenode_relation(0, '4294967295') IS NULL THEN #(3455) END,
      #(2690), #(2703), #(2661), #(2688), #(2655), #(3467), #(2702)""";

  /** Each costs a backend 24 kB. */
  private static final int MAX_PATHS = 256;

  /** Copies of the check: for the default search path, for each of so many, and for all others. */
  private static final List<String> BEHIND =
      IntStream.range(0, MAX_PATHS + 2)
          .mapToObj(form -> select("ARRAY[" + COUNTS + "]") + " AS c" + form)
          .toList();

  /** Opening a relation makes the backend hear of new changes, and routines get a look-up too. */
  private static final String AHEAD =
      select(
          "CASE WHEN @pg_relation_is_updatable(2601, false) IS NOT NULL THEN ARRAY["
              + COUNTS
              + ", #(2691), CASE WHEN @to_regproc('@\"no such\"') IS NULL THEN #(2691) END] END");

  private static final long REST_NANOS = TimeUnit.MILLISECONDS.toNanos(1);

  // Places in the answer. A look-up has two: its count before and after.
  private static final int RELATIONS = 0;
  private static final int READS = 2;
  private static final int AUDITS = 8;
  private static final int ROUTINES = 9;

  private static final long[] ZEROS = new long[ROUTINES];

  /** An audit must be followed by {@link #beginAhead}, in the same transaction. */
  final DdlAudit audit;

  private final Loop loop;

  private final long[] counts = new long[ROUTINES + 2];

  /** The counts at the last audit. */
  private final long[] audited = new long[ROUTINES];

  /**
   * How often the backend has become idle: in all, by the last check, and by its next statement.
   */
  private int idles;

  private int idlesAtCheck;
  private int idlesAtStatement;

  /** Which copy of the check each search path has, by its hash. */
  private final Map<Integer, Integer> forms = new HashMap<>(0);

  private @Nullable String localPath;
  private boolean blind;

  /** Whether track_counts was on at the last check. */
  private boolean counting;

  private boolean owesAudit = true;
  private boolean tested;

  /** The checks that have been sent and not answered. */
  private int pending;

  private boolean current;
  private long changedAt;
  private long routinesChangedAt;
  private long relationsChangedAt;
  private long checkedAt;
  private long answeredAt;

  DdlWatch(Loop loop) {
    this.loop = loop;
    audit = new DdlAudit(loop, routines -> found(true, routines));
    changedAt = loop.now();
    routinesChangedAt = changedAt;
    relationsChangedAt = changedAt;
    checkedAt = changedAt;
    answeredAt = changedAt;
  }

  private static String select(String list) {
    return Sql.qualified(
        "SELECT "
            + list.replace("#", "@pg_stat_get_xact_numscans")
            + ", @current_setting('track_counts')");
  }

  /** Records that a statement is being sent which only a later check covers. */
  public void expire() {
    idlesAtStatement = current && pending == 0 ? idles : idlesAtStatement;
    current = false;
  }

  /** Records that the backend is ready for a query outside a transaction. */
  void idle() {
    idles++;
  }

  /** Whether a check has answered, or will, for all that has been sent. */
  public boolean isSent() {
    return current;
  }

  /** Whether a check {@linkplain #isSent is sent}, and no audit is owed. */
  public boolean isCurrent() {
    return current && !owesAudit();
  }

  /** Whether the last check counts only after an audit, which needs a transaction of its own. */
  public boolean owesAudit() {
    return owesAudit && !blind && audit.isAllowed();
  }

  /** Whether an audit is owed that may not be asked for, so that no verdict can be relied on. */
  public boolean lacksAudit() {
    return owesAudit && !blind && !audit.isAllowed();
  }

  /** Has all facts asked for again, which shows all that an audit could. */
  public void distrust() {
    found(true, true);
  }

  /** Whether the server has shown that it takes the check. */
  boolean isTested() {
    return tested;
  }

  /** Facts that were asked for since this time are as new as any that the backend has used. */
  public long changedAt() {
    return changedAt;
  }

  /** As {@link #changedAt}, for facts about routines alone. */
  public long routinesChangedAt() {
    return routinesChangedAt;
  }

  /** As {@link #changedAt}, for facts about relations alone. */
  public long relationsChangedAt() {
    return blind ? changedAt : relationsChangedAt;
  }

  /** When a check last looked {@linkplain #beginAhead ahead}. */
  public long checkedAt() {
    return checkedAt;
  }

  /**
   * Whether there has been a pause since the last check. The longer it is, the likelier the counts
   * are to be reset ahead of a check that has a Sync of its own, which then costs an audit.
   */
  public boolean hasRested() {
    return loop.now() - answeredAt > REST_NANOS;
  }

  /** Whether the server cannot tell, so that everything counts as changed at each check. */
  public boolean isBlind() {
    return blind;
  }

  /** Whether an error means that a question may not be asked. */
  public static boolean isRefusal(PgError error) {
    return error.sqlState().startsWith("42") || error.sqlState().startsWith("3F");
  }

  /** How many search paths have a copy of the check. */
  int paths() {
    return forms.size();
  }

  /** Records the search path that the transaction being sent sets for itself; null for none. */
  void expectPath(@Nullable String path) {
    localPath = path;
  }

  /**
   * Starts a check of what has run, and returns its statement, unless the server cannot tell.
   * PostgreSQL plans a statement again whenever the path has changed, so each path has its own.
   *
   * @param inside it goes into the client's transaction
   */
  @Nullable String begin(Parameters settings, boolean inside) {
    // With no audit to follow, only this form finds a routine that has been replaced.
    if (!audit.isAllowed()) {
      return beginAhead();
    }
    String path = inside && localPath != null ? localPath : settings.get("search_path");
    Integer form = path == null ? Integer.valueOf(0) : forms.get(path.hashCode());
    if (form == null && path != null && forms.size() < MAX_PATHS) {
      form = forms.size() + 1;
      forms.put(path.hashCode(), form);
    }
    return begin(BEHIND.get(form == null ? MAX_PATHS + 1 : form));
  }

  /**
   * Starts a check that also finds changes to relations and routines that have not yet been used.
   */
  @Nullable String beginAhead() {
    return begin(AHEAD);
  }

  private @Nullable String begin(String sql) {
    current = true;
    if (blind) {
      checkedAt = loop.now();
      found(true, true);
      return null;
    }
    pending++;
    return sql;
  }

  @Override
  public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
    int body = start + Messages.HEADER;
    if (type == ServerMessage.DATA_ROW) {
      int length = readCounts(in, body + Short.BYTES + Integer.BYTES, end);
      judge(length > ROUTINES, in.getByte(end - 1) == 'n');
    } else if (type == ServerMessage.ERROR) {
      // A check that was cut short may have used up the evidence.
      blind |= isRefusal(PgError.read(in, body, end));
      tested = true;
      found(true, true);
      relationsChangedAt = changedAt;
    }
  }

  /** Reads the text of an array, and returns its length. */
  private int readCounts(ByteBuf in, int start, int end) {
    int length = 0;
    long count = 0;
    byte b = 0;
    for (int at = start + 1; at < end && b != '}' && length < counts.length; at++) {
      b = in.getByte(at);
      if (b == ',' || b == '}') {
        counts[length++] = count;
        count = 0;
      } else {
        count = 10 * count + b - '0';
      }
    }
    return length;
  }

  private void judge(boolean ahead, boolean isCounting) {
    boolean relations = counts[RELATIONS] != counts[RELATIONS + 1];
    // A backend's first look-up always reads the catalog, which shows that the check works.
    blind |= !tested && !relations;
    boolean uncounted = blind || !counting || !isCounting;
    tested = true;
    counting = isCounting;
    boolean wasAudited = audit.takeSuccess();
    if (wasAudited) {
      System.arraycopy(counts, 0, audited, 0, audited.length);
    }
    boolean read = !wasAudited && mayHaveRead();
    boolean routines = ahead ? counts[ROUTINES] != counts[ROUTINES + 1] : relations && read;
    boolean changed = relations || routines || uncounted;
    found(changed, routines || uncounted);
    relationsChangedAt = relations || uncounted ? changedAt : relationsChangedAt;
    answeredAt = loop.now();
    checkedAt = ahead ? answeredAt : checkedAt;
    idlesAtCheck = idles;
    idlesAtStatement = idles;
    // After a change all facts are asked for again, which shows all that an audit could.
    owesAudit = !wasAudited && (owesAudit || (read && !changed));
    if (relations) {
      audit.forgetTypes();
    }
  }

  /**
   * Counts that are as the last audit left them have not been reset. Counts of zero may have been,
   * which loses nothing if the backend has been idle only between that check and the next
   * statement.
   */
  private boolean mayHaveRead() {
    if (counts[AUDITS] != 0) {
      return !Arrays.equals(counts, READS, ROUTINES, audited, READS, ROUTINES);
    }
    return idles != idlesAtStatement
        || idles - idlesAtCheck > 1
        || !Arrays.equals(counts, READS, ROUTINES, ZEROS, READS, ROUTINES);
  }

  /** Only the Execute has a subject. */
  @Override
  public void ended(Outcome outcome, @Nullable Object subject) {
    if (subject != null) {
      pending--;
      current &= outcome == Outcome.COMPLETED;
    }
  }

  private void found(boolean anyChange, boolean routines) {
    changedAt = anyChange ? loop.now() : changedAt;
    routinesChangedAt = routines ? loop.now() : routinesChangedAt;
  }
}
