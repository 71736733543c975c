package dev.carpool.topology;

import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.LongAdder;

/** The reads that one host has run for pools with {@code standby_reads}. Safe on any thread. */
public final class HostReads {
  private final LongAdder all = new LongAdder();
  private final Map<String, LongAdder> kept = new ConcurrentHashMap<>();

  public void count() {
    all.increment();
  }

  /** Counts one that it ran as the primary, for one of a fixed set of reasons. */
  public void countKept(String reason) {
    count();
    kept.computeIfAbsent(reason, first -> new LongAdder()).increment();
  }

  public long total() {
    return all.sum();
  }

  /** Those that it ran as the primary, in the order of their reasons' names. */
  public Map<String, Long> kept() {
    Map<String, Long> counts = new TreeMap<>();
    kept.forEach((reason, count) -> counts.put(reason, count.sum()));
    return counts;
  }
}
