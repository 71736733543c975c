package dev.carpool.pool;

import java.util.List;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * The right to one connection, under each cap that counts it. Safe on any thread; returning a
 * connection to its pool takes the lock only to give the connection up.
 */
public final class Slot {
  /**
   * Moving a slot costs a login, so a claim must be this much older than its rival to force one.
   */
  static final long MARGIN = TimeUnit.MILLISECONDS.toNanos(200);

  final long takenAt;

  private final Slots slots;
  private final ConnectionCap[] caps;
  private final Purpose purpose;
  private boolean released;
  private boolean givenUp;
  private boolean kept;
  private boolean releaseDue;
  private Slots.@Nullable Claim heir;

  /** The caller has the lock. */
  Slot(Slots slots, List<ConnectionCap> caps, Purpose purpose) {
    this.slots = slots;
    this.caps = caps.toArray(ConnectionCap[]::new);
    this.purpose = purpose;
    takenAt = slots.now();
    caps.forEach(cap -> cap.count(1, purpose, takenAt));
  }

  /** Holds the slot for a new login, whatever became of the last one, until {@link #letGo}. */
  public void keep() {
    synchronized (slots) {
      kept = true;
      releaseDue = false;
    }
  }

  /** Carries out a release that has come since the latest {@link #keep}, and allows later ones. */
  public void letGo() {
    synchronized (slots) {
      kept = false;
      if (releaseDue) {
        release();
      }
    }
  }

  /** Gives the slot back. Later calls do nothing. */
  public void release() {
    synchronized (slots) {
      if (kept) {
        releaseDue = true;
      } else if (!released) {
        released = true;
        for (ConnectionCap cap : caps) {
          cap.count(-1, purpose, slots.now());
          cap.leaving -= givenUp ? 1 : 0;
        }
        if (heir != null) {
          heir.promised--;
        }
        slots.review(null);
      }
    }
  }

  /**
   * Gives the slot back because the server has no room, so for a while the slots that are in use
   * are all there are.
   */
  public void refused() {
    synchronized (slots) {
      for (ConnectionCap cap : caps) {
        cap.refused(slots.now());
      }
      release();
    }
  }

  /** Whether one of its caps is exceeded, or waited for. */
  boolean isPressed() {
    for (ConnectionCap cap : caps) {
      if (cap.isExceeded() || cap.isContended()) {
        return true;
      }
    }
    return false;
  }

  /**
   * Whether its free connection must be closed for another's sake.
   *
   * @param neededSince when its pool's oldest waiter arrived; with none, now plus its idle time
   * @param held how many connections its pool has
   * @param secured it has not yet repaid its login
   */
  boolean isDemanded(
      Slots.Claim owner, long neededSince, int held, boolean unused, boolean secured) {
    for (ConnectionCap cap : caps) {
      for (ConnectionCap.Need need : cap.unmet) {
        long lead = neededSince - need.since();
        if (lead <= 0 || (secured && lead < Slots.HEAD_START)) {
          break;
        }
        // Busy connections move one at a time, or the slots would swing between two pools.
        if (need.claim() != owner
            && (unused || !(need.promised() || need.modest()))
            && (lead >= MARGIN || held - 1 > need.held())
            && promise(need.claim())) {
          return true;
        }
      }
    }
    return false;
  }

  /** Whether its free connection must go because one of its caps has too many. */
  boolean isShed(boolean idle) {
    for (ConnectionCap cap : caps) {
      if (idle ? cap.isFull() : cap.isExceeded()) {
        synchronized (slots) {
          if (cap.hasTooMany(idle, slots.now())) {
            return giveUp();
          }
        }
      }
    }
    return false;
  }

  private boolean promise(Slots.Claim claim) {
    synchronized (slots) {
      if (!claim.wantsMore() || !giveUp()) {
        return false;
      }
      heir = claim;
      claim.promised++;
      slots.review(null);
      return true;
    }
  }

  private boolean giveUp() {
    if (givenUp || released) {
      return false;
    }
    givenUp = true;
    for (ConnectionCap cap : caps) {
      cap.leaving++;
    }
    return true;
  }
}
