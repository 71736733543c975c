package dev.carpool.topology;

import dev.carpool.config.HostPort;
import io.netty.util.NetUtil;
import io.vertx.core.Future;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;

/** Where the names of a backend's hosts point at present. Safe on any thread. */
public final class Addresses {
  private static final long INTERVAL = TimeUnit.SECONDS.toNanos(1);

  private record Answer(List<InetSocketAddress> addresses, long askedAt) {}

  private final List<HostPort> names;
  private final Map<HostPort, Answer> answers = new ConcurrentHashMap<>();
  private final AtomicLong askedAt = new AtomicLong(System.nanoTime());

  Addresses(List<HostPort> hosts) {
    names =
        hosts.stream()
            .filter(host -> NetUtil.createByteArrayFromIpAddressString(host.host()) == null)
            .toList();
  }

  /** Looks the names up if nobody has lately. A failed look-up leaves the last answer standing. */
  public void refresh(Function<HostPort, Future<List<InetSocketAddress>>> resolver, long now) {
    long last = askedAt.get();
    if (now - last >= INTERVAL && askedAt.compareAndSet(last, now)) {
      for (HostPort name : names) {
        resolver.apply(name).onSuccess(found -> answers.put(name, new Answer(found, now)));
      }
    }
  }

  /** Whether the name has stopped pointing at an address since a connection was opened to it. */
  public boolean hasLeft(HostPort name, SocketAddress address, long openedAt) {
    Answer answer = answers.get(name);
    return answer != null && answer.askedAt - openedAt > 0 && !answer.addresses.contains(address);
  }
}
