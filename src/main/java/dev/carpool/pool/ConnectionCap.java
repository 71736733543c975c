package dev.carpool.pool;

import dev.carpool.config.Setting;
import dev.carpool.config.Settings;
import java.util.List;
import java.util.concurrent.TimeUnit;

/**
 * One limit on server connections over all pools and poolers: a backend's, a database's or a
 * user's. Safe on any thread, since the lock of its {@link Slots} guards what is not volatile.
 *
 * <p>A client can hold a pooled connection while it waits for one of Carpool's own. So a backend
 * keeps its last slot for those, and a pool gets it only after a wait. The other limits are often
 * too small for that, and may be passed after the same wait instead: by one connection that stays,
 * and by {@link #SPARE_ERRANDS} that do not. Clients decide how many of each are wanted.
 */
public final class ConnectionCap {
  private static final long LAST_SLOT_WAIT = TimeUnit.MILLISECONDS.toNanos(500);
  private static final long FULL_SERVER_WAIT = TimeUnit.MILLISECONDS.toNanos(500);
  private static final int SPARE_ERRANDS = 2;

  /**
   * A claim that waits for this cap, as it stood when it was published.
   *
   * @param promised a connection is being closed for it
   * @param modest it may have only a connection that nobody uses
   */
  record Need(Slots.Claim claim, long since, int held, boolean promised, boolean modest) {}

  /** What it limits; a backend's has no name. */
  record Scope(Setting<Integer> setting, String name) {}

  final Slots slots;
  final boolean isBackends;

  /** The claims that wait for it, the oldest first. */
  volatile List<Need> unmet = List.of();

  /** The slots that the latest review set aside for claims. */
  int dealt;

  /** Whether one of them is for a claim that still waits for a wider cap. */
  boolean keepsOne;

  /** The connections that are being closed to make room. */
  int leaving;

  private final Scope scope;
  private volatile int limit;
  private volatile boolean full;
  private volatile boolean exceeded;
  private int used;
  private int pooled;
  private int errands;
  private long fullSince;
  private long pooledLeftAt;

  /** How many connections the server had room for when it last refused one. */
  private int ceiling;

  private long ceilingUntil;

  ConnectionCap(Slots slots, Scope scope, int limit, long now) {
    this.slots = slots;
    this.scope = scope;
    this.limit = limit;
    isBackends = scope.setting == Settings.MAX_SERVER_CONNECTIONS;
    ceilingUntil = now;
    pooledLeftAt = now;
  }

  /** Sets the limit. Pools close what is over a lowered one as it comes free. */
  public void limit(int next) {
    synchronized (slots) {
      if (next != limit) {
        limit = next;
        count(0, Purpose.WATCH, slots.now());
        slots.review(null);
      }
    }
  }

  Limit describe() {
    return new Limit(scope.setting.name(), limit);
  }

  /** Gives a slot whatever the cap; pools then shed what is over it. */
  public Slot seize() {
    return slots.seize(List.of(this), Purpose.WATCH);
  }

  /** Whether at most half of the slots are taken. */
  public boolean isRoomy() {
    synchronized (slots) {
      return used <= limit / 2;
    }
  }

  /** Whether somebody is waiting for a slot. */
  public boolean isContended() {
    return !unmet.isEmpty();
  }

  /** Whether somebody is waiting while Carpool's own connections have over half of the slots. */
  public boolean isCrowdedByOwn() {
    if (!isContended()) {
      return false;
    }
    synchronized (slots) {
      return used - pooled > limit / 2;
    }
  }

  boolean isFull() {
    return full;
  }

  boolean isExceeded() {
    return exceeded;
  }

  /** Counts a connection in (1) or out (-1). */
  void count(int change, Purpose purpose, long now) {
    used += change;
    errands += purpose == Purpose.ERRAND ? change : 0;
    if (purpose == Purpose.CLIENTS) {
      pooled += change;
      pooledLeftAt = now;
    }
    fullSince = full ? fullSince : now;
    full = used >= limit;
    exceeded = used > limit;
  }

  /** Records that the server has refused one of the connections that are counted. */
  void refused(long now) {
    if (isBackends) {
      ceiling = Math.max(1, used - 1);
      ceilingUntil = now + FULL_SERVER_WAIT;
    }
  }

  /** How many of the slots that have not been dealt a claim may have, if it is this old. */
  int room(Purpose purpose, long waited, long now) {
    boolean patient = waited >= LAST_SLOT_WAIT;
    if (isBackends) {
      int cap = purpose != Purpose.CLIENTS || patient || limit == 1 ? limit : limit - 1;
      return (now - ceilingUntil < 0 ? Math.min(cap, ceiling) : cap) - used - dealt;
    }
    return Math.max(limit - used - dealt, patient && mayBePassed(purpose, now) ? 1 : 0);
  }

  private boolean mayBePassed(Purpose purpose, long now) {
    return switch (purpose) {
      // Listening connections never give way, and could otherwise leave none for queries.
      case CLIENTS -> pooled + dealt == 0 && now - pooledLeftAt >= LAST_SLOT_WAIT;
      case ERRAND -> errands + dealt < SPARE_ERRANDS;
      case WATCH -> used - errands + dealt <= limit && used - errands - pooled < limit;
    };
  }

  /** Whether a pooled connection must go to keep within the limit or, if idle, to free the last. */
  boolean hasTooMany(boolean idle, long now) {
    if (!isBackends) {
      return used - leaving > limit && pooled - leaving > 1;
    }
    boolean lastToo = idle && limit > 1 && full && now - fullSince >= 2 * LAST_SLOT_WAIT;
    return used - leaving > (lastToo ? limit - 1 : limit);
  }
}
