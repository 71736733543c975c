package dev.carpool.memory;

import dev.carpool.protocol.PgError;
import java.util.Arrays;
import java.util.Comparator;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.PriorityQueue;
import java.util.Set;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * The books of all that clients make one pooler hold. When memory runs short, caches shrink first,
 * then the largest senders are no longer read, and then the client that holds most is refused or
 * disconnected. Belongs to the pooler's event loop.
 */
public final class MemoryBudget {
  /** How far a client is read ahead of its server, and the size of one read, with room to spare. */
  public static final int READ_BYTES = 256 * 1024;

  private static final int MIN_SHARE_BYTES = 2048;

  /** What can be dropped and worked out again. */
  public interface Cache {
    long cachedBytes();

    /** Drops about half. */
    void shrink();
  }

  /** A client. What it shares with others counts in full, so the sum can exceed the books'. */
  public interface Holder {
    long bytes(Holding.Kind kind);

    /** Disconnects it, and frees what it holds. */
    void evict(PgError reason);
  }

  private record Sized(Cache cache, long bytes) {}

  public final MemoryLimits limits;

  private final long[] held = new long[Holding.values().length];
  private final long[] totals = new long[Holding.Kind.values().length];
  private final Set<Cache> caches = new LinkedHashSet<>();
  private final Set<Holder> holders = new LinkedHashSet<>();
  private final long refuseStateAt;
  private final long slowReadsAt;

  /** What the last trim could not drop, with room to grow before another is worth trying. */
  private long unshrinkable;

  public MemoryBudget(MemoryLimits limits) {
    this.limits = limits;
    refuseStateAt = limits.of(Holding.Kind.STATE) / 10 * 9;
    slowReadsAt = limits.buffers() / 5;
  }

  /** Records that more is held, or less. It never calls back. */
  public void charge(Holding holding, long bytes) {
    held[holding.ordinal()] += bytes;
    totals[holding.kind.ordinal()] += bytes;
  }

  public long held(Holding holding) {
    return held[holding.ordinal()];
  }

  public MemoryUse use() {
    return new MemoryUse(
        limits,
        Arrays.stream(Holding.values()).collect(Collectors.toMap(kind -> kind, this::held)));
  }

  public void add(Cache cache) {
    caches.add(cache);
  }

  public void add(Holder holder) {
    holders.add(holder);
  }

  public void remove(Cache cache) {
    caches.remove(cache);
  }

  public void remove(Holder holder) {
    holders.remove(holder);
  }

  /** Whether buffers are short, so that each client may fill only its {@link #share}. */
  public boolean isShortOfBuffers() {
    return held(Holding.REQUESTS) + held(Holding.UNSENT) > slowReadsAt;
  }

  /** How many bytes a client may have buffered in each direction before it must wait. */
  public int share() {
    return isShortOfBuffers()
        ? (int)
            Math.max(
                MIN_SHARE_BYTES, Math.min(READ_BYTES / 4, slowReadsAt / 4 / (1 + holders.size())))
        : READ_BYTES;
  }

  /** Why a client that holds this much may not have more state, if it may not. */
  public @Nullable PgError refusal(long bytes) {
    return isShortOfState() && 2 * bytes >= most(Holding.Kind.STATE)
        ? limits.exceeded(Holding.Kind.STATE)
        : null;
  }

  /** A newcomer is let in while one client holds so much that it is the one to give way. */
  public @Nullable PgError loginRefusal() {
    return isShortOfState() && most(Holding.Kind.STATE) < limits.heap() / 16
        ? limits.exceeded(Holding.Kind.STATE).asFatal()
        : null;
  }

  public boolean isExceeded(Holding.Kind kind) {
    return total(kind) > limits.of(kind);
  }

  /** Shrinks the largest caches until all fit. No cache may be in use up the stack. */
  public void trimCaches() {
    long room = limits.heap() - Math.min(total(Holding.Kind.STATE), limits.of(Holding.Kind.STATE));
    long allowed = Math.min(limits.of(Holding.Kind.CACHE), room);
    if (total(Holding.Kind.CACHE) <= Math.max(allowed, unshrinkable)) {
      unshrinkable = Math.min(unshrinkable, total(Holding.Kind.CACHE) + limits.heap() / 64);
      return;
    }
    var largest = new PriorityQueue<Sized>(Comparator.comparingLong(sized -> -sized.bytes));
    caches.forEach(cache -> largest.add(new Sized(cache, cache.cachedBytes())));
    while (total(Holding.Kind.CACHE) > allowed && !largest.isEmpty()) {
      Sized before = largest.remove();
      before.cache.shrink();
      long after = before.cache.cachedBytes();
      if (after < before.bytes) {
        largest.add(new Sized(before.cache, after));
      }
    }
    unshrinkable = largest.isEmpty() ? total(Holding.Kind.CACHE) + limits.heap() / 64 : 0;
  }

  /** Disconnects those who hold most until all fits. No client may be at work up the stack. */
  public void enforce() {
    trimCaches();
    evictWhileExceeded(Holding.Kind.STATE, limits.of(Holding.Kind.STATE) / (1 + holders.size()));
    evictWhileExceeded(Holding.Kind.BUFFER, 4L * share());
  }

  private void evictWhileExceeded(Holding.Kind kind, long share) {
    if (!isExceeded(kind)) {
      return;
    }
    List<Holder> greedy =
        holders.stream()
            .filter(holder -> holder.bytes(kind) > share)
            .sorted(Comparator.comparingLong(holder -> -holder.bytes(kind)))
            .toList();
    for (int i = 0; i < greedy.size() && isExceeded(kind); i++) {
      greedy.get(i).evict(limits.exceeded(kind).asFatal());
    }
  }

  private boolean isShortOfState() {
    return total(Holding.Kind.STATE) > refuseStateAt;
  }

  private long most(Holding.Kind kind) {
    return holders.stream().mapToLong(holder -> holder.bytes(kind)).max().orElse(0);
  }

  private long total(Holding.Kind kind) {
    return totals[kind.ordinal()];
  }
}
