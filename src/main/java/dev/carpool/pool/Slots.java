package dev.carpool.pool;

import dev.carpool.config.PoolConfig;
import dev.carpool.config.Setting;
import dev.carpool.config.Settings;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Deals out the slots under all caps of a process. A claim gets its user's, its database's and its
 * backend's at once, the oldest claim first, and pools close connections to make room for it. A
 * claim that one cap holds up does not stand in the way at the wider ones. Safe on any thread.
 */
public final class Slots {
  /** Puts a claim ahead of any that has merely waited. */
  static final long HEAD_START = TimeUnit.DAYS.toNanos(1);

  /** Thousands of pools may renew their claims in one tick, and a review visits them all. */
  private static final long REVIEW_INTERVAL = TimeUnit.MILLISECONDS.toNanos(10);

  private final LongSupplier clock;
  private final List<Claim> claims = new ArrayList<>();

  /** A cap lasts while a pool or a connection has it. It counts even while it has no limit. */
  private final Map<ConnectionCap.Scope, WeakReference<ConnectionCap>> named = new WeakHashMap<>();

  /** The caps that claims wait for or have been dealt a slot of, and what waits for each. */
  private Map<ConnectionCap, List<ConnectionCap.Need>> reviewed = Map.of();

  private long reviewedAt;

  public Slots(LongSupplier clock) {
    this.clock = clock;
  }

  /** Makes the cap of one backend. */
  public ConnectionCap backend(int limit) {
    var scope = new ConnectionCap.Scope(Settings.MAX_SERVER_CONNECTIONS, "");
    return new ConnectionCap(this, scope, limit, now());
  }

  /** The caps on a pool's connections, the narrowest first, with these settings' limits. */
  public synchronized List<ConnectionCap> caps(PoolConfig pool, ConnectionCap backend) {
    return List.of(
        cap(Settings.MAX_USER_CONNECTIONS, pool.user(), pool.maxUserConnections()),
        cap(Settings.MAX_DB_CONNECTIONS, pool.database(), pool.maxDbConnections()),
        backend);
  }

  /** One party's wish for slots. Its fields are guarded by the lock. */
  public static final class Claim {
    /** How many connections are being closed for it. */
    int promised;

    private final Slots slots;
    private final List<ConnectionCap> caps;
    private final Purpose purpose;
    private final Runnable wake;
    private long since;
    private int wanted;
    private int held;

    /** How many of those that it wants the other caps have room for. */
    private int usable;

    private boolean standing;
    private boolean entitled;
    private boolean urgent;
    private volatile @Nullable ConnectionCap obstacle;

    /**
     * Makes a claim that wants nothing yet.
     *
     * @param caps the narrowest first
     * @param wake says that asking again will succeed; called on any thread, and must not block
     */
    public Claim(List<ConnectionCap> caps, Purpose purpose, Runnable wake) {
      this.slots = caps.get(0).slots;
      this.caps = caps;
      this.purpose = purpose;
      this.wake = wake;
    }

    /**
     * Gives a slot, or else stands until it is renewed or withdrawn.
     *
     * @param held how many connections the claimant has
     */
    public @Nullable Slot ask(long since, int wanted, int held) {
      synchronized (slots) {
        this.since = since;
        this.wanted = wanted;
        this.held = held;
        // It would soon pass such a cap, so the next connection to come free is better given up.
        urgent |=
            purpose != Purpose.CLIENTS
                && caps.stream().anyMatch(cap -> !cap.isBackends && cap.isFull());
        // It keeps its place among claims of equal age, which would otherwise defer to each other.
        if (!standing) {
          standing = true;
          slots.claims.add(this);
        } else if (!entitled && slots.now() - slots.reviewedAt < REVIEW_INTERVAL) {
          return null;
        }
        slots.review(this);
        if (!entitled) {
          return null;
        }
        Slot slot = new Slot(slots, caps, purpose);
        withdraw();
        return slot;
      }
    }

    public void withdraw() {
      synchronized (slots) {
        if (standing) {
          slots.claims.remove(this);
          standing = false;
          entitled = false;
          slots.review(null);
        }
      }
    }

    /** The limit that it last had to wait for. */
    public Limit obstacle() {
      return Objects.requireNonNullElse(obstacle, caps.get(caps.size() - 1)).describe();
    }

    /** Gives a slot only if nobody else wants it. */
    @Nullable Slot spare() {
      synchronized (slots) {
        boolean free =
            caps.stream()
                .allMatch(
                    cap ->
                        !slots.reviewed.containsKey(cap) && cap.room(purpose, 0, slots.now()) > 0);
        return free ? slots.seize(caps, purpose) : null;
      }
    }

    List<ConnectionCap> caps() {
      return caps;
    }

    boolean wantsMore() {
      return standing && !entitled && promised < usable;
    }

    private long rank() {
      return urgent ? since - 2 * HEAD_START : since;
    }
  }

  long now() {
    return clock.getAsLong();
  }

  synchronized Slot seize(List<ConnectionCap> caps, Purpose purpose) {
    Slot slot = new Slot(this, caps, purpose);
    review(null);
    return slot;
  }

  /** Deals the free slots to the oldest claims, and publishes the others. Needs the lock. */
  void review(@Nullable Claim asking) {
    long now = now();
    reviewedAt = now;
    Set<ConnectionCap> before = reviewed.keySet();
    for (ConnectionCap cap : before) {
      cap.dealt = 0;
      cap.keepsOne = false;
    }
    reviewed = new HashMap<>();
    claims.sort(Comparator.comparingLong(claim -> claim.rank() - now));
    for (Claim claim : claims) {
      boolean was = claim.entitled;
      deal(claim, now);
      if (claim.entitled && !was && claim != asking) {
        claim.wake.run();
      }
    }
    before.stream().filter(cap -> !reviewed.containsKey(cap)).forEach(cap -> cap.unmet = List.of());
    reviewed.forEach((cap, needs) -> cap.unmet = needs);
  }

  private void deal(Claim claim, long now) {
    int first = -1;
    int last = -1;
    claim.usable = claim.wanted;
    for (int at = 0; at < claim.caps.size(); at++) {
      int room = claim.caps.get(at).room(claim.purpose, now - claim.since, now);
      if (room > 0) {
        claim.usable = Math.min(claim.usable, room);
      } else {
        first = first < 0 ? at : first;
        last = at;
      }
    }
    claim.entitled = first < 0;
    if (claim.entitled) {
      claim.caps.forEach(this::setAside);
      return;
    }
    ConnectionCap obstacle = claim.caps.get(first);
    claim.obstacle = obstacle;
    boolean modest = first < last && obstacle.keepsOne;
    claim.usable = first < last ? 1 : claim.usable;
    List<ConnectionCap.Need> needs = needsOf(obstacle);
    if (claim.wantsMore()) {
      needs.add(
          new ConnectionCap.Need(claim, claim.rank(), claim.held, claim.promised > 0, modest));
    }
    // It would starve if it lost a narrow cap's slot each time that it waited for a wider one's.
    // Only the oldest keeps one, so that a full database does not tie up all of a user's.
    for (ConnectionCap cap : claim.caps.subList(0, Math.min(first + 1, last))) {
      if (!cap.keepsOne) {
        cap.keepsOne = true;
        setAside(cap);
      }
    }
  }

  private void setAside(ConnectionCap cap) {
    cap.dealt++;
    var unused = needsOf(cap);
  }

  private List<ConnectionCap.Need> needsOf(ConnectionCap cap) {
    return reviewed.computeIfAbsent(cap, first -> new ArrayList<>());
  }

  private ConnectionCap cap(Setting<Integer> setting, String name, int limit) {
    var scope = new ConnectionCap.Scope(setting, name);
    WeakReference<ConnectionCap> known = named.get(scope);
    ConnectionCap cap = known == null ? null : known.get();
    if (cap == null) {
      cap = new ConnectionCap(this, scope, Integer.MAX_VALUE, now());
      // The entry lasts as long as its key, which must be the one that this cap has.
      named.remove(scope);
      named.put(scope, new WeakReference<>(cap));
    }
    cap.limit(limit == 0 ? Integer.MAX_VALUE : limit);
    return cap;
  }
}
