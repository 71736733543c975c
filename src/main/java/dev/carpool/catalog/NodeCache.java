package dev.carpool.catalog;

import dev.carpool.sql.Effects;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.LongConsumer;
import org.jspecify.annotations.Nullable;

/** Looked-up names, bounded by weight, the longest unchecked out first. Belongs to one thread. */
final class NodeCache {
  static final int MAX_BYTES = 32 << 20;

  /** A node, with the time from just before it was asked for. */
  record Entry(String name, Node node, long checked) {}

  private final Map<String, Entry> entries = new LinkedHashMap<>();
  private final LongConsumer charge;
  private int weight;
  private int routineChanges;

  NodeCache(LongConsumer charge) {
    this.charge = charge;
  }

  int bytes() {
    return weight;
  }

  int routineChanges() {
    return routineChanges;
  }

  @Nullable Entry get(String name) {
    return entries.get(name);
  }

  /** Adds an entry, unless a newer one has overtaken it. */
  void put(Entry entry) {
    Entry replaced = entries.get(entry.name);
    if (replaced != null && replaced.checked - entry.checked > 0) {
      return;
    }
    if (replaced != null
        && (replaced.node.effects() & Effects.RUNS_ROUTINE) != 0
        && !replaced.node.actsLike(entry.node)) {
      routineChanges++;
    }
    entries.remove(entry.name);
    int growth = entry.node.weight() - (replaced == null ? 0 : replaced.node.weight());
    weight += growth;
    charge.accept(growth);
    entries.put(entry.name, entry);
    shrinkTo(MAX_BYTES);
  }

  void shrinkTo(int limit) {
    int before = weight;
    Iterator<Entry> eldest = entries.values().iterator();
    while (weight > limit) {
      weight -= eldest.next().node.weight();
      eldest.remove();
    }
    charge.accept(weight - before);
  }
}
