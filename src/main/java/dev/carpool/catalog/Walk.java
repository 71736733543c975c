package dev.carpool.catalog;

import dev.carpool.catalog.NodeCache.Entry;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.sql.Use;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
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

  /** By declared name: how many types have it, and the fewest copies of a routine that uses it. */
  private final Map<String, Integer> types = new HashMap<>(0);

  private final Map<String, Integer> routines = new HashMap<>(0);

  /** The names that lead further, or to a routine. */
  private final Map<String, Node> steps = new HashMap<>(0);

  private long checked;

  /** The text's own names are looked for in these {@link Schemas}. */
  Walk(Analysis analysis, String schemas, long now) {
    checked = now;
    total.add(analysis);
    follow(
        schemas.equals(Schemas.ALL)
            ? analysis.names()
            : analysis.names().stream().map(name -> Schemas.narrow(name, schemas)).toList());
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

      checked = entry.checked() - checked < 0 ? entry.checked() : checked;
      total.add(entry.node());
      follow(entry.node().names());
      if (entry.node() != Node.NOTHING) {
        steps.put(name, entry.node());
      }
      noteDeclared(name, entry.node());
      for (Analysis argument : total.takeQuoted()) {
        total.addArgument(argument);
        follow(argument.names());
      }
    }
    pending.addAll(missing);
    return missing;
  }

  private void follow(Collection<String> names) {
    for (String name : names) {
      if (seen.size() >= MAX_NAMES) {
        total.leaveUnread();
        return;
      }
      if (seen.add(name)) {
        pending.add(name);
      }
    }
  }

  /**
   * A declared name that more schemas have than have the routine is one that the caller's search
   * path decides. Where each tenant has its own copy of both, each copy is compiled for its tenant.
   */
  private void noteDeclared(String name, Node node) {
    if (isDeclared(name)) {
      types.put(name, node.copies());
    }
    for (String next : node.names()) {
      if (isDeclared(next)) {
        routines.merge(next, node.copies(), Math::min);
      }
    }
  }

  /** Counts the text's own declared names as those of routines with so many copies. */
  void declaredBy(Map<String, Integer> copies, Set<String> paths) {
    routines.putAll(copies);
    paths.forEach(total::path);
  }

  private static boolean isDeclared(String name) {
    return Use.in(name) == Use.DECLARED;
  }

  /** Whether a plan may keep the result of a call that could give the next client another. */
  private boolean foldsContext() {
    Deque<Node> folded = new ArrayDeque<>();
    steps.values().stream().filter(node -> (node.marks() & Node.FOLDS) != 0).forEach(folded::add);
    Set<String> inside = new HashSet<>();
    while (!folded.isEmpty()) {
      Node node = folded.remove();
      if ((node.marks() & Node.READS_CONTEXT) != 0 || !Effects.isPlainRead(node.effects())) {
        return true;
      }
      for (String name : node.names()) {
        if (inside.add(name)) {
          folded.add(steps.getOrDefault(name, Node.NOTHING));
        }
      }
    }
    return false;
  }

  /**
   * Whether a routine that anybody may call may keep a plan with another role's right to a schema.
   */
  private boolean lendsRole() {
    Deque<Node> callers = new ArrayDeque<>();
    steps.values().stream()
        .filter(node -> (node.marks() & Node.CHANGES_ROLE) != 0)
        .forEach(callers::add);
    Set<String> inside = new HashSet<>();
    while (!callers.isEmpty()) {
      Node caller = callers.remove();
      if ((caller.effects() & Effects.OPAQUE) != 0) {
        return true;
      }
      for (String name : caller.names()) {
        Node called = steps.getOrDefault(name, Node.NOTHING);
        if ((called.marks() & Node.CHECKS_CALLER) != 0) {
          return true;
        }
        if (inside.add(name)) {
          callers.add(called);
        }
      }
    }
    return false;
  }

  Reach reach() {
    total.add(foldsContext() || lendsRole() ? Effects.KEEPS_OWN_VALUES : 0);
    routines.forEach(
        (name, copies) ->
            total.add(types.getOrDefault(name, 0) > Math.max(1, copies) ? Effects.KEEPS_TYPES : 0));
    return total.reach();
  }

  /** Returns when the oldest entry on the way was checked. */
  long checked() {
    return checked;
  }
}
