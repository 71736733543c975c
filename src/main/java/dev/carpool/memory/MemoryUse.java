package dev.carpool.memory;

import java.util.Arrays;
import java.util.Map;
import java.util.stream.Collectors;

/** What one pooler holds at one moment, in bytes. */
public record MemoryUse(MemoryLimits limits, Map<Holding, Long> held) {
  public static final MemoryUse NONE = new MemoryUse(new MemoryLimits(0, 0), Map.of());

  public long of(Holding holding) {
    return held.getOrDefault(holding, 0L);
  }

  /** The sum for two poolers. */
  public MemoryUse plus(MemoryUse other) {
    return new MemoryUse(
        new MemoryLimits(
            limits.heap() + other.limits.heap(), limits.buffers() + other.limits.buffers()),
        Arrays.stream(Holding.values())
            .collect(
                Collectors.toMap(holding -> holding, holding -> of(holding) + other.of(holding))));
  }
}
