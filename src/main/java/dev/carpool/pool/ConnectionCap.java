package dev.carpool.pool;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * The connections that all pools and poolers together may have to one backend. At the cap the
 * oldest claim gets the next slot, and pools close connections to make room for it. Safe on any
 * thread; returning a connection to its pool takes the lock only to give the connection up.
 *
 * <p>The last slot is kept for Carpool's own connections, because a client can hold a pooled one
 * while it waits for them. A pool gets it only after a wait.
 */
public final class ConnectionCap {
  /**
   * Moving a slot costs a login, so a claim must be this much older than its rival to force one.
   */
  static final long MARGIN = TimeUnit.MILLISECONDS.toNanos(200);

  static final long LAST_SLOT_WAIT = TimeUnit.MILLISECONDS.toNanos(500);
  static final long FULL_SERVER_WAIT = TimeUnit.MILLISECONDS.toNanos(500);

  /** Thousands of pools may renew their claims in one tick, and a review visits them all. */
  private static final long REVIEW_INTERVAL = TimeUnit.MILLISECONDS.toNanos(10);

  private static final Need[] NONE = new Need[0];

  private final LongSupplier clock;
  private final List<Claim> claims = new ArrayList<>();
  private volatile Need[] unmet = NONE;
  private volatile boolean full;
  private int limit;
  private int used;
  private int leaving;
  private long fullSince;
  private long reviewedAt;

  /** How many connections the server had room for when it last refused one. */
  private int ceiling;

  private long ceilingUntil;

  /** A claim as it stood when it was published. */
  private record Need(Claim claim, long since, int held, boolean promised) {}

  public ConnectionCap(int limit, LongSupplier clock) {
    this.limit = limit;
    this.clock = clock;
    this.ceilingUntil = clock.getAsLong();
  }

  /** One party's wish for slots. Its fields are guarded by the cap's lock. */
  public static final class Claim {
    private final boolean own;
    private final Runnable wake;
    private long since;
    private int wanted;
    private int held;
    private int promised;
    private boolean standing;
    private boolean entitled;

    /**
     * Makes a claim that wants nothing yet.
     *
     * @param own it is for a connection of Carpool's own
     * @param wake says that asking again will succeed; called on any thread, and must not block
     */
    public Claim(boolean own, Runnable wake) {
      this.own = own;
      this.wake = wake;
    }
  }

  /** The right to one connection. */
  public final class Slot {
    final long takenAt = clock.getAsLong();
    private boolean released;
    private boolean givenUp;
    private @Nullable Claim heir;

    private Slot() {
      used++;
    }

    /** Gives the slot back. Later calls do nothing. */
    public void release() {
      synchronized (ConnectionCap.this) {
        if (!released) {
          released = true;
          used--;
          leaving -= givenUp ? 1 : 0;
          if (heir != null) {
            heir.promised--;
          }
          review(null);
        }
      }
    }

    /** The server has no room, so for a while the slots that are in use are all there are. */
    public void refused() {
      synchronized (ConnectionCap.this) {
        ceiling = Math.max(1, used - 1);
        ceilingUntil = clock.getAsLong() + FULL_SERVER_WAIT;
        release();
      }
    }

    private boolean isOf(ConnectionCap cap) {
      return cap == ConnectionCap.this && !givenUp && !released;
    }

    private void giveUp() {
      givenUp = true;
      leaving++;
    }
  }

  public synchronized int limit() {
    return limit;
  }

  public synchronized void limit(int next) {
    limit = next;
    review(null);
  }

  synchronized int used() {
    return used;
  }

  /**
   * Gives a slot, or else leaves the claim standing until it is renewed or withdrawn.
   *
   * @param held how many connections the claimant has
   */
  public synchronized @Nullable Slot ask(Claim claim, long since, int wanted, int held) {
    claim.since = since;
    claim.wanted = wanted;
    claim.held = held;
    // It keeps its place among claims of equal age, which would otherwise defer to each other.
    if (!claim.standing) {
      claim.standing = true;
      claims.add(claim);
    } else if (!claim.entitled && clock.getAsLong() - reviewedAt < REVIEW_INTERVAL) {
      return null;
    }
    review(claim);
    if (!claim.entitled) {
      return null;
    }
    Slot slot = new Slot();
    withdraw(claim);
    return slot;
  }

  public synchronized void withdraw(Claim claim) {
    if (claim.standing) {
      claims.remove(claim);
      claim.standing = false;
      claim.entitled = false;
      review(null);
    }
  }

  /** Gives a slot whatever the cap; pools then shed what is over it. */
  public synchronized Slot seize() {
    Slot slot = new Slot();
    review(null);
    return slot;
  }

  /** Gives a slot only if nobody else wants it. */
  synchronized @Nullable Slot spare() {
    return claims.isEmpty() && room(clock.getAsLong(), false) > 0 ? seize() : null;
  }

  /** Whether at most half of the slots are taken. */
  public synchronized boolean isRoomy() {
    return used <= limit / 2;
  }

  /** Whether somebody is waiting for a slot. */
  public boolean isContended() {
    return unmet.length > 0;
  }

  /**
   * Whether a free connection must be closed for another's sake.
   *
   * @param neededSince when its pool's oldest waiter arrived; with none, now plus its idle time
   * @param held how many connections its pool has
   */
  boolean demands(Slot slot, Claim owner, long neededSince, int held, boolean unused) {
    for (Need need : unmet) {
      long lead = neededSince - need.since;
      if (lead <= 0) {
        break;
      }
      // Busy connections move one at a time, or the slots would swing between two pools.
      if (need.claim != owner
          && (unused || !need.promised)
          && (lead >= MARGIN || held - 1 > need.held)
          && promise(slot, need.claim)) {
        return true;
      }
    }
    return false;
  }

  boolean isFull() {
    return full;
  }

  /** Whether a connection must go to keep within the limit or, if idle, to free the last slot. */
  synchronized boolean sheds(Slot slot, boolean idle) {
    boolean lastToo = idle && limit > 1 && clock.getAsLong() - fullSince >= 2 * LAST_SLOT_WAIT;
    if (!slot.isOf(this) || used - leaving <= (lastToo ? limit - 1 : limit)) {
      return false;
    }
    slot.giveUp();
    return true;
  }

  private synchronized boolean promise(Slot slot, Claim claim) {
    if (!slot.isOf(this) || !claim.standing || claim.promised >= claim.wanted) {
      return false;
    }
    slot.giveUp();
    slot.heir = claim;
    claim.promised++;
    review(null);
    return true;
  }

  private int room(long now, boolean lastToo) {
    int cap = lastToo || limit == 1 ? limit : limit - 1;
    return (now - ceilingUntil < 0 ? Math.min(cap, ceiling) : cap) - used;
  }

  /** Deals the free slots to the oldest claims, and publishes the others. */
  private void review(@Nullable Claim asking) {
    long now = clock.getAsLong();
    reviewedAt = now;
    claims.sort(Comparator.comparingLong(claim -> claim.since - now));
    fullSince = full ? fullSince : now;
    full = used >= limit;
    List<Need> needs = new ArrayList<>();
    int dealt = 0;
    for (Claim claim : claims) {
      boolean was = claim.entitled;
      claim.entitled = room(now, claim.own || now - claim.since >= LAST_SLOT_WAIT) > dealt;
      if (claim.entitled) {
        dealt++;
        if (!was && claim != asking) {
          claim.wake.run();
        }
      } else if (claim.promised < claim.wanted) {
        needs.add(new Need(claim, claim.since, claim.held, claim.promised > 0));
      }
    }
    unmet = needs.toArray(NONE);
  }
}
