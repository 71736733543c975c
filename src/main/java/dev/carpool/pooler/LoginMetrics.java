package dev.carpool.pooler;

import dev.carpool.login.Admitted;
import dev.carpool.login.RefusalReason;
import io.micrometer.core.instrument.Counter;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import java.util.EnumMap;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicInteger;

/** Counts the connections that never reach a pool, for all poolers. Safe on any thread. */
public final class LoginMetrics {
  private final Counter attempts;
  private final Map<RefusalReason, Counter> refusals = new EnumMap<>(RefusalReason.class);
  private final AtomicInteger replications = new AtomicInteger();

  public LoginMetrics(MeterRegistry meters) {
    attempts =
        Counter.builder("carpool.client.attempts")
            .description("Connections accepted from clients.")
            .register(meters);
    for (RefusalReason reason : RefusalReason.values()) {
      refusals.put(
          reason,
          Counter.builder("carpool.logins.refused")
              .description("Clients that were not let in.")
              .tag("reason", reason.name().toLowerCase(Locale.ROOT))
              .register(meters));
    }
    Gauge.builder("carpool.replication.connections", replications::get)
        .description("Replication clients, each with a server connection outside the pools.")
        .register(meters);
  }

  void attempted() {
    attempts.increment();
  }

  void refused(RefusalReason reason) {
    Objects.requireNonNull(refusals.get(reason)).increment();
  }

  /** Counts a replication client for as long as it is connected. */
  Admitted replicating(Admitted proxy) {
    return new Admitted() {
      @Override
      public void start(Channel channel, ByteBuf unread) {
        replications.incrementAndGet();
        var unused = channel.closeFuture().addListener(closed -> replications.decrementAndGet());
        proxy.start(channel, unread);
      }

      @Override
      public void abandon() {
        proxy.abandon();
      }
    };
  }
}
