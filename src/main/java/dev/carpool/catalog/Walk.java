package dev.carpool.catalog;

import dev.carpool.catalog.NodeCache.Entry;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.sql.Use;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Follows the names of one text to all that they reach, pausing at names that must be looked up.
 * Belongs to one thread.
 */
final class Walk {
  private static final int MAX_NAMES = 20_000;
  private static final String CASTS = Use.CAST.of("", true);

  private final Node.Builder total = new Node.Builder();
  private final Set<String> seen = new HashSet<>();
  private final Deque<String> pending = new ArrayDeque<>();
  private long checked;

  Walk(Analysis analysis, long now) {
    checked = now;
    total.add(analysis);
    follow(analysis.names());
    if (!analysis.names().isEmpty()) {
      follow(List.of(CASTS));
    }
  }

  /** Goes as far as the trusted entries allow, and returns the names that are missing. */
  List<String> advance(Function<String, @Nullable Entry> trusted) {
    List<String> missing = new ArrayList<>();
    while (!pending.isEmpty()) {
      String name = pending.remove();
      Entry entry = trusted.apply(name);
      if (entry == null) {
        missing.add(name);
        continue;
      }
      entry.used = true;
      checked = entry.checked - checked < 0 ? entry.checked : checked;
      total.add(entry.node);
      follow(entry.node.names());
      for (Analysis argument : total.takeQuoted()) {
        total.add(argument);
        follow(argument.names());
      }
    }
    pending.addAll(missing);
    return missing;
  }

  private void follow(Collection<String> names) {
    for (String name : names) {
      if (seen.size() >= MAX_NAMES) {
        total.add(Effects.RUNS_UNSEEN_CODE);
        return;
      }
      if (seen.add(name)) {
        pending.add(name);
      }
    }
  }

  Reach reach() {
    return total.reach();
  }

  /** Returns when the oldest entry on the way was checked. */
  long checked() {
    return checked;
  }
}
