package dev.carpool.backend;

import static dev.carpool.session.Sequences.LASTVAL;

import dev.carpool.protocol.Messages;
import dev.carpool.protocol.OwnReply;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.ServerMessage;
import io.netty.buffer.ByteBuf;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * One look at a backend's lastval, and at the currval of some sequences. Both functions lock their
 * sequence, so a look gives up after a millisecond. Used once, on the connection's event loop.
 */
public final class SequenceReading implements OwnReply {
  /** The most sequences that {@link #select} takes. */
  public static final int MAX_SELECTED = 8;

  private static final String IMPATIENT = "pg_catalog.set_config('lock_timeout', '1', true)";

  private static final List<String> SELECTS =
      IntStream.rangeClosed(0, MAX_SELECTED).mapToObj(SequenceReading::selectOf).toList();

  /**
   * An undefined value raises an error, which only a block can pass over. The block ends in an
   * error of its own, which gives a client's transaction its lock_timeout back.
   */
  private static final String BLOCK =
      """
      DO $$DECLARE s pg_catalog.oid; BEGIN
        SET LOCAL lock_timeout = 1;
        FOREACH s IN ARRAY '{%s}'::pg_catalog.oid[] LOOP
          BEGIN
            RAISE INFO '%% %%', s,
              CASE WHEN pg_catalog.oideq(s, 0) THEN pg_catalog.lastval() ELSE pg_catalog.currval(s) END;
          EXCEPTION WHEN SQLSTATE '55000' THEN RAISE INFO '%%', s; WHEN OTHERS THEN NULL;
          END;
        END LOOP;
        RAISE SQLSTATE 'P0001';
      EXCEPTION WHEN SQLSTATE 'P0001' THEN NULL;
      END$$
      """;

  private final List<Long> asked = new ArrayList<>();

  /** Null for a value that is undefined. One that is locked, or may not be read, is left out. */
  private final Map<Long, @Nullable Long> answers = new HashMap<>();

  private boolean failed;

  public SequenceReading(Collection<Long> sequences) {
    for (Long sequence : sequences) {
      if (sequence != LASTVAL) {
        asked.add(sequence);
      }
    }
    asked.add(LASTVAL);
  }

  /**
   * A constant statement that takes {@link #parameters}, for use between transactions. It is cheap,
   * but fails as a whole, with a line in the server's log, unless every value can be read.
   */
  public String select() {
    return SELECTS.get(asked.size() - 1);
  }

  public String[] parameters() {
    String[] oids = new String[asked.size() - 1];
    Arrays.setAll(oids, i -> asked.get(i).toString());
    return oids;
  }

  /** A statement that asks for each value by itself. Its INFO messages go to {@link #note}. */
  public String block() {
    return BLOCK.formatted(asked.stream().map(String::valueOf).collect(Collectors.joining(",")));
  }

  public void note(String info) {
    String[] words = info.split(" ", 2);
    answers.put(Long.valueOf(words[0]), words.length == 1 ? null : Long.valueOf(words[1]));
  }

  public boolean hasFailed() {
    return failed;
  }

  /** What was asked for, with lastval at the end. */
  List<Long> asked() {
    return asked;
  }

  public @Nullable Long value(long sequence) {
    return answers.get(sequence);
  }

  boolean isUndefined(long sequence) {
    return answers.containsKey(sequence) && answers.get(sequence) == null;
  }

  @Override
  public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
    int body = start + Messages.HEADER;
    if (type == ServerMessage.DATA_ROW) {
      String[] row = Messages.readRow(in, body);
      for (int i = 0; i < asked.size(); i++) {
        answers.put(asked.get(i), Long.valueOf(row[i + 1]));
      }
    } else if (type == ServerMessage.NOTICE) {
      PgError notice = PgError.read(in, body, end);
      if (notice.severity().equals("INFO")) {
        note(notice.message());
      }
    }
  }

  @Override
  public void ended(Outcome outcome, @Nullable Object subject) {
    failed |= outcome != Outcome.COMPLETED;
  }

  private static String selectOf(int sequences) {
    return IntStream.rangeClosed(1, sequences)
        .mapToObj(i -> "pg_catalog.currval($" + i + "), ")
        .collect(Collectors.joining("", "SELECT " + IMPATIENT + ", ", "pg_catalog.lastval()"));
  }
}
