package dev.carpool.topology;

import dev.carpool.config.HostPort;
import io.netty.util.NetUtil;
import io.vertx.core.Future;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Where the names of a backend's hosts point, and what follows for an address that a name no longer
 * gives. A reader endpoint or a weighted record gives one live address at a time, so that depends
 * on which server the name now leads to. Safe on any thread.
 */
public final class Addresses {
  private static final long INTERVAL = TimeUnit.SECONDS.toNanos(1);

  /** A name that changes twice in this time rotates, and an address may stay away for as long. */
  static final long ROTATION = TimeUnit.MINUTES.toNanos(5);

  /** How long a comparison of two addresses holds for the next time that they swap. */
  static final long REMEMBERED = TimeUnit.MINUTES.toNanos(1);

  /** What to do with a connection to an address. */
  public enum Standing {
    STAY,
    /** The caller must find out where the name leads, and call {@link #compared}. */
    COMPARE,
    /** The name leads to the same data, so only connections that nobody will miss should move. */
    DRIFT,
    /** The name leads to another server. */
    LEAVE
  }

  /** One name's latest answer. */
  private static final class Name {
    final Map<SocketAddress, InUse> inUse = new HashMap<>();
    Set<SocketAddress> answer = Set.of();
    long askedAt;
    int changes;
    long changedAt;
    long changedBeforeAt;
  }

  /** An address that some connection has. */
  private static final class InUse {
    /** When each other address was found to lead to the same data. */
    final Map<SocketAddress, Long> alike = new HashMap<>();

    Standing standing = Standing.STAY;
    long givenAt;
    long usedAt;

    InUse(long givenAt) {
      this.givenAt = givenAt;
    }
  }

  private final Map<HostPort, Name> names = new HashMap<>();
  private final AtomicLong askedAt;
  private final Runnable onMoved;

  Addresses(List<HostPort> hosts, long now, Runnable onMoved) {
    this.askedAt = new AtomicLong(now);
    this.onMoved = onMoved;
    for (HostPort host : hosts) {
      if (!host.isSocket() && NetUtil.createByteArrayFromIpAddressString(host.host()) == null) {
        names.put(host, new Name());
      }
    }
  }

  /** Looks the names up if nobody has lately. A failed look-up leaves the last answer standing. */
  public void refresh(Function<HostPort, Future<List<InetSocketAddress>>> resolver, long now) {
    long last = askedAt.get();
    if (now - last >= INTERVAL && askedAt.compareAndSet(last, now)) {
      names.forEach(
          (host, name) ->
              resolver.apply(host).onSuccess(found -> answered(name, Set.copyOf(found), now)));
    }
  }

  /** Judges the connections to an address, of which the newest was opened at {@code openedAt}. */
  public synchronized Standing standing(
      HostPort host, SocketAddress address, long openedAt, long now) {
    Name name = names.get(host);
    if (name == null || name.answer.isEmpty()) {
      return Standing.STAY;
    }
    InUse old = name.inUse.computeIfAbsent(address, first -> new InUse(openedAt));
    old.usedAt = now;
    if (name.answer.contains(address) || name.askedAt - openedAt <= 0) {
      return Standing.STAY;
    }
    // The name may have changed between the connection's own look-up and the first one here.
    name.changes = Math.max(1, name.changes);
    if (old.standing == Standing.LEAVE) {
      return Standing.LEAVE;
    }
    if (old.standing == Standing.COMPARE) {
      return Standing.STAY;
    }
    old.alike.values().removeIf(at -> name.changedAt - at > REMEMBERED);
    if (name.answer.stream().noneMatch(old.alike::containsKey)) {
      old.standing = Standing.COMPARE;
    } else if (name.changes < 2
        || now - name.changedBeforeAt > ROTATION
        || now - old.givenAt > ROTATION) {
      move(old, Standing.DRIFT);
    }
    return old.standing;
  }

  /**
   * Ends a comparison.
   *
   * @param equal the address that the name led to if it has the same data, or else null
   */
  public synchronized void compared(
      HostPort host, SocketAddress address, @Nullable SocketAddress equal, long now) {
    Name name = names.get(host);
    InUse old = name == null ? null : name.inUse.get(address);
    if (old != null && equal != null) {
      old.alike.put(equal, now);
      old.standing = Standing.STAY;
    } else if (old != null) {
      move(old, Standing.LEAVE);
    }
  }

  private void move(InUse old, Standing next) {
    if (old.standing != next) {
      old.standing = next;
      onMoved.run();
    }
  }

  private synchronized void answered(Name name, Set<SocketAddress> answer, long at) {
    if (!name.answer.isEmpty() && at - name.askedAt < 0) {
      return;
    }
    if (!answer.equals(name.answer)) {
      name.changes += name.answer.isEmpty() ? 0 : 1;
      name.changedBeforeAt = name.changedAt;
      name.changedAt = at;
    }
    name.answer = answer;
    name.askedAt = at;
    name.inUse.values().removeIf(old -> at - old.usedAt > REMEMBERED);
    for (SocketAddress address : answer) {
      InUse given = name.inUse.get(address);
      if (given != null) {
        given.givenAt = at;
        given.standing = given.standing == Standing.COMPARE ? Standing.COMPARE : Standing.STAY;
      }
    }
  }
}
