package dev.carpool.session;

import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * The custom settings of which it is not known whether one client has them. PostgreSQL can list
 * none, so it is asked about the names that the pool has seen by then, which are numbered. Belongs
 * to the client's event loop.
 */
public final class UnseenSettings {
  /** A request that failed may or may not have set these, on a backend that had them already. */
  private final Set<String> undecided = new HashSet<>(0);

  /**
   * The names that the present request sets, each with how many of its statements must complete.
   */
  private final Map<String, Integer> beingSet = new HashMap<>(0);

  /** SQL that came as data may have set any name but the first so many. */
  private int namesKnown = Integer.MAX_VALUE;

  /** Stands for the one backend that ran all of it, until that is scrubbed. */
  private @Nullable Object place;

  /** Records that a backend has been asked about so many names, perhaps after SQL in data. */
  public void asked(Object here, int names, boolean ranData) {
    if (here == place) {
      namesKnown = names;
    } else if (ranData) {
      place = namesKnown == Integer.MAX_VALUE ? here : null;
      namesKnown = Math.min(namesKnown, names);
    }
  }

  /** Whether the name with this number may have been set, and left behind somewhere else. */
  public boolean mayHaveLost(int number, Object here) {
    return number >= namesKnown && here != place;
  }

  /**
   * Records a name that the present request sets if it succeeds, or so many of its statements do.
   */
  public void setting(String name, int statements) {
    beingSet.merge(name, statements, Math::min);
  }

  /** Records a name that its own SQL in data may have set, or another client's. */
  public void doubt(String name) {
    undecided.add(name);
  }

  /** Records a name that is sure to be set. */
  public void decide(String name) {
    undecided.remove(name);
  }

  public void requestEnded(boolean failed, int completed) {
    if (!beingSet.isEmpty()) {
      beingSet.forEach(
          (name, needed) -> {
            if (failed && completed < needed) {
              undecided.add(name);
            } else {
              undecided.remove(name);
            }
          });
      beingSet.clear();
    }
  }

  public boolean isUndecided(String name) {
    return undecided.contains(name);
  }

  public boolean hasUndecided() {
    return !undecided.isEmpty();
  }

  public boolean hasDoubts() {
    return hasUndecided() || namesKnown != Integer.MAX_VALUE;
  }
}
