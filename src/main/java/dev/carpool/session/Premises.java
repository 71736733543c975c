package dev.carpool.session;

import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Analyzer;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * What a transaction's statements were taken not to do, because their backend differs there from
 * one of the client's own. Each rests on a verdict that DDL may have outdated, so it is tested
 * again once the transaction has been checked. Belongs to the client's event loop.
 */
public final class Premises {
  private static final int MAX_BYTES = 4 << 20;

  /**
   * One kind of premise.
   *
   * @param breach what a statement has done if it does not hold
   * @param holdsAnswer it is rare enough for the transaction's last answer to wait for the test
   */
  public record Kind(String breach, boolean holdsAnswer) {}

  private record Premise(Analysis statement, Kind kind) {}

  private final Map<Premise, Predicate<Analysis>> tests = new LinkedHashMap<>(0);
  private @Nullable Analysis any;
  private long bytes;
  private boolean holdsAnswer;
  private boolean overdue;

  /** Records a premise, and returns false if there is no room for it. */
  public boolean assume(Analysis statement, Kind kind, Predicate<Analysis> holds) {
    if (isFull()) {
      return tests.containsKey(new Premise(statement, kind));
    }
    if (tests.putIfAbsent(new Premise(statement, kind), holds) == null) {
      bytes += statement.weight();
    }
    holdsAnswer |= kind.holdsAnswer;
    return true;
  }

  /** The same, but without room the test gets a text that {@link Analysis#isUnread is unread}. */
  public void require(Analysis statement, Kind kind, Predicate<Analysis> holds) {
    if (!assume(statement, kind, holds)) {
      any = any == null ? Analyzer.unread() : any;
      tests.putIfAbsent(new Premise(any, kind), holds);
      holdsAnswer |= kind.holdsAnswer;
    }
  }

  public boolean isFull() {
    return bytes > MAX_BYTES;
  }

  long bytes() {
    return bytes;
  }

  public boolean holdsAnswer() {
    return holdsAnswer;
  }

  /** The error that ends the session, if some premise does not hold by the latest verdicts. */
  public @Nullable PgError breach() {
    if (tests.isEmpty()) {
      return null;
    }
    for (Map.Entry<Premise, Predicate<Analysis>> test : tests.entrySet()) {
      if (!test.getValue().test(test.getKey().statement)) {
        return PgError.fatal(
                SqlState.FEATURE_NOT_SUPPORTED,
                "terminating connection because a statement " + test.getKey().kind.breach)
            .withDetail("Its transaction has ended, and may have committed.");
      }
    }
    return null;
  }

  /** The connection was lost before the check, so the next must check before anything runs. */
  public void postpone() {
    overdue = !tests.isEmpty();
  }

  public boolean areOverdue() {
    return overdue;
  }

  public List<Analysis> statements() {
    return tests.keySet().stream().map(Premise::statement).toList();
  }

  public void clear() {
    tests.clear();
    bytes = 0;
    holdsAnswer = false;
    overdue = false;
  }
}
