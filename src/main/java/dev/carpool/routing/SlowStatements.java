package dev.carpool.routing;

import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import java.time.Duration;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.PriorityQueue;
import org.jspecify.annotations.Nullable;

/** The slowest of a pool's statements since the log last asked. Belongs to its event loop. */
public final class SlowStatements {
  /** As many as one pooler logs at a time. */
  public static final int MAX_KEPT = 10;

  /** One slow request, without its literals. */
  public record SlowCall(
      long nanos, boolean failed, long client, String application, String shape) {}

  private static final Comparator<SlowCall> BY_TIME = Comparator.comparingLong(SlowCall::nanos);

  private final PriorityQueue<SlowCall> kept = new PriorityQueue<>(1, BY_TIME);
  private long threshold = Long.MAX_VALUE;
  private long count;

  void threshold(Optional<Duration> least) {
    threshold = least.map(Duration::toNanos).orElse(Long.MAX_VALUE);
  }

  /** Hears of every request. One that ran no statement which was read has no text. */
  public void ran(@Nullable Analysis text, long nanos, boolean failed, Session session) {
    if (nanos < threshold) {
      return;
    }
    count++;
    if (kept.size() == MAX_KEPT) {
      if (nanos <= kept.element().nanos) {
        return;
      }
      kept.remove();
    }
    kept.add(
        new SlowCall(
            nanos,
            failed,
            session.id(),
            session.reported().get("application_name", ""),
            text == null ? "(no statement)" : text.shape()));
  }

  /** How many have been slow since the last {@link #take}, kept or not. */
  public long count() {
    return count;
  }

  /** Gives them, the slowest first, and starts afresh. */
  public List<SlowCall> take() {
    List<SlowCall> taken = kept.stream().sorted(BY_TIME.reversed()).toList();
    kept.clear();
    count = 0;
    return taken;
  }
}
