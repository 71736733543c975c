package dev.carpool.catalog;

import java.util.ArrayDeque;
import java.util.Collection;
import java.util.Deque;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Looked-up names, bounded by weight, the longest unchecked out first. Belongs to one thread. */
final class NodeCache {
  static final int MAX_WEIGHT = 200_000;

  /** A node with the DDL count and the time from just before it was asked for. */
  static final class Entry {
    final String name;
    final Node node;
    final long epoch;
    final long checked;

    /** Whether a verdict has rested on it, which makes it worth checking again. */
    boolean used;

    Entry(String name, Node node, long epoch, long checked) {
      this.name = name;
      this.node = node;
      this.epoch = epoch;
      this.checked = checked;
    }
  }

  private final Map<String, Entry> entries = new LinkedHashMap<>();

  /** The entries, oldest first, that have not been offered for checking again. */
  private final Deque<Entry> aging = new ArrayDeque<>();

  private int weight;

  @Nullable Entry get(String name) {
    return entries.get(name);
  }

  void put(Entry entry) {
    Entry replaced = entries.remove(entry.name);
    weight += entry.node.weight() - (replaced == null ? 0 : replaced.node.weight());
    entries.put(entry.name, entry);
    Iterator<Entry> eldest = entries.values().iterator();
    while (weight > MAX_WEIGHT) {
      weight -= eldest.next().node.weight();
      eldest.remove();
    }
    aging.add(entry);
    if (aging.size() > entries.size()) {
      aging.remove();
    }
  }

  /** Adds, up to a limit, the used names that were last checked between two times. */
  void offerAging(long from, long to, Collection<String> names, int limit) {
    while (names.size() < limit && !aging.isEmpty() && aging.element().checked - to < 0) {
      Entry entry = aging.remove();
      if (entry.used && entry.checked - from > 0 && entries.get(entry.name) == entry) {
        names.add(entry.name);
      }
    }
  }
}
