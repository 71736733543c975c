package dev.carpool.backend;

import dev.carpool.protocol.Messages;
import dev.carpool.protocol.OwnReply;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.transport.Loop;
import io.netty.buffer.ByteBuf;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Tells whether any relation, routine, operator or constraint has changed, by anybody's DDL, since
 * one backend was last asked. Belongs to the connection's event loop.
 *
 * <p>A backend remembers look-ups that found nothing, and forgets them at any change of that kind
 * of object, because it cannot tell which of them the change affects. The check repeats one such
 * look-up of each kind, and sees from the backend's own count of index scans whether it had to read
 * the catalog again. It needs no privilege and waits for no lock. It counts exactly the changes
 * that the backend has heard of, so none that an earlier statement saw is missed.
 */
public final class DdlWatch implements OwnReply {
  /**
   * Opening a relation makes the backend read its pending invalidations. The numbers are OIDs:
   * pg_am, and the indexes that the look-ups use.
   */
  private static final String CHECK =
      """
      SELECT @pg_relation_is_updatable(2601, false) IS NULL,
        @int8lt(#(3455), CASE WHEN @pg_filenode_relation(0, 4294967295) IS NULL THEN #(3455) END),
        @int8lt(#(2691), CASE WHEN @to_regproc('@"no such"') IS NULL THEN #(2691) END),
        @int8lt(#(2689), CASE WHEN @to_regoper('@!?!?!') IS NULL THEN #(2689) END),
        @texteq(@current_setting('track_counts'), 'off')""";

  private static final String DOMAINS =
      ", @int8lt(#(2666), CASE WHEN @domain_in(NULL, 'information_schema.time_stamp'::@regtype, -1) IS NULL THEN #(2666) END)";

  /** The second serves where information_schema may not be used. */
  private static final List<String> FORMS =
      Stream.of(CHECK + DOMAINS, CHECK)
          .map(sql -> sql.replace("#", "@pg_stat_get_xact_numscans").replace("@", "pg_catalog."))
          .toList();

  private static final int RELATIONS = 1;
  private static final int ROUTINES = 2;

  private final Loop loop;
  private int form;
  private boolean tested;
  private int pending;
  private boolean current;
  private long changedAt;
  private long routinesChangedAt;
  private long checkedAt;

  DdlWatch(Loop loop) {
    this.loop = loop;
    changedAt = loop.now();
    routinesChangedAt = changedAt;
    checkedAt = changedAt;
  }

  /** A statement is being sent that only a later check covers. */
  public void expire() {
    current = false;
  }

  /** Whether a check has answered, or will, for all that has been sent. */
  public boolean isCurrent() {
    return current;
  }

  /** Whether the server has shown that it takes the check. */
  public boolean isTested() {
    return tested;
  }

  public boolean isPending() {
    return pending > 0;
  }

  /** Facts that were asked for since this time are as new as any that the backend has used. */
  public long changedAt() {
    return changedAt;
  }

  /** The same, for facts about routines alone. */
  public long routinesChangedAt() {
    return routinesChangedAt;
  }

  public long checkedAt() {
    return checkedAt;
  }

  /** Whether the server cannot tell, so that everything counts as changed at each check. */
  public boolean isBlind() {
    return form == FORMS.size();
  }

  /** Whether an error means that the check may not be run in this form. */
  public static boolean isRefusal(PgError error) {
    return error.sqlState().startsWith("42") || error.sqlState().startsWith("3F");
  }

  /** Starts a check, and returns its statement, unless the server cannot tell. */
  @Nullable String begin() {
    current = true;
    if (isBlind()) {
      found(true, true);
      return null;
    }
    pending++;
    return FORMS.get(form);
  }

  @Override
  public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
    int body = start + Messages.HEADER;
    if (type == ServerMessage.DATA_ROW) {
      // Each column is a length and one letter.
      int changes = 0;
      for (int at = body + 6, column = 0; at < end; at += 5, column++) {
        changes |= in.getByte(at) == 't' ? 1 << column : 0;
      }
      boolean routines = (changes & 1 << ROUTINES) != 0;
      // A backend's first look-ups always read the catalog, which shows that the check works.
      if (!tested && !(routines && (changes & 1 << RELATIONS) != 0)) {
        form = FORMS.size();
      }
      tested = true;
      found(changes != 0 || isBlind(), routines || isBlind());
    } else if (type == ServerMessage.ERROR && !isBlind()) {
      form += isRefusal(PgError.read(in, body, end)) ? 1 : 0;
    }
  }

  /** Only the Execute has a subject. A check that was cut short may have used up the evidence. */
  @Override
  public void ended(Outcome outcome, @Nullable Object subject) {
    if (subject != null) {
      pending--;
      current &= outcome == Outcome.COMPLETED;
      if (outcome == Outcome.FAILED || isBlind()) {
        tested = true;
        found(true, true);
      }
    }
  }

  /** Records a change that was found by other means. */
  void changed() {
    found(true, false);
  }

  private void found(boolean anyChange, boolean routines) {
    checkedAt = loop.now();
    changedAt = anyChange ? checkedAt : changedAt;
    routinesChangedAt = routines ? checkedAt : routinesChangedAt;
  }
}
