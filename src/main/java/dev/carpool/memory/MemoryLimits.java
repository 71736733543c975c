package dev.carpool.memory;

import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import io.netty.util.internal.PlatformDependent;

/**
 * What one pooler may hold: an equal part of the process's budget.
 *
 * @param heap for state and caches together
 * @param buffers for buffers
 */
public record MemoryLimits(long heap, long buffers) {
  /** What the process takes with no client. */
  private static final long BASE_BYTES = 24 << 20;

  /**
   * One pooler's part of what this JVM may use. Some heap is left for garbage and work in progress,
   * and some direct memory for the allocator's rounding.
   */
  public static MemoryLimits ofThisProcess(int poolers) {
    long heap = Runtime.getRuntime().maxMemory();
    return new MemoryLimits(
        Math.max(heap / 4, (heap - BASE_BYTES) / 10 * 7) / poolers,
        PlatformDependent.maxDirectMemory() / 10 * 6 / poolers);
  }

  /** The limit for one kind of holding. Caches also give way to state. */
  public long of(Holding.Kind kind) {
    return switch (kind) {
      case STATE -> heap / 10 * 9;
      case CACHE -> heap / 2;
      case BUFFER -> buffers;
    };
  }

  /** The error for the client that gives way. */
  public PgError exceeded(Holding.Kind kind) {
    boolean state = kind != Holding.Kind.BUFFER;
    return PgError.error(
            SqlState.OUT_OF_MEMORY,
            "out of memory: Carpool has reached its limit of %d MB for clients' %s"
                .formatted(
                    of(kind) >> 20, state ? "statements, settings and notifications" : "buffers"))
        .withHint(
            "SHOW MEMORY on the console says what holds it. The limit follows the size of the process.");
  }
}
