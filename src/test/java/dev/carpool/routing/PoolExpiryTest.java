package dev.carpool.routing;

import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.auth.Credential;
import dev.carpool.config.Config;
import dev.carpool.connect.ServerLogin;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Postgres;
import dev.carpool.frontend.PoolRig;
import dev.carpool.pool.ConnectionCap;
import dev.carpool.pool.PoolEntry;
import dev.carpool.pool.Purpose;
import dev.carpool.pool.Slots;
import dev.carpool.topology.Backends;
import dev.carpool.transport.Loop;
import dev.carpool.transport.Transports;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.Vertx;
import io.vertx.core.VertxOptions;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;

/** A pool that nobody uses ends and leaves nothing behind, by a clock that the test moves. */
class PoolExpiryTest {
  private final AtomicLong skipped = new AtomicLong();

  @Test
  void itKeepsAConnectionForItsClientsAndEndsAMinuteAfterTheLast() throws Exception {
    try (Database direct = Postgres.shared().createDatabase()) {
      Config config =
          EmbeddedCarpool.config(
              direct,
              "backend: [%s, %<s]".formatted(direct.address()),
              "max_server_connections: 7");
      Vertx vertx = Transports.builder(config, new VertxOptions()).build();
      try {
        Context context = vertx.getOrCreateContext();
        var loop = new Loop(Transports.eventLoop(context), () -> System.nanoTime() + skipped.get());
        var backends = new Backends();
        var group =
            new PoolGroup(
                config,
                direct.name(),
                direct.user(),
                loop,
                new ServerLogin(context),
                backends,
                new PoolRig.Alone(),
                error -> {});
        ConnectionCap cap = backends.of(group.config().backend()).cap();
        Callable<Boolean> unused =
            () -> on(context, () -> Future.succeededFuture(group.tick(loop.now(), false)));
        on(context, () -> group.admit(Credential.password(direct.password()), true, Map.of()));

        // A client that has run nothing gets a connection, which does not idle out under it.
        Callable<Long> serving =
            () ->
                on(
                    context,
                    () -> {
                      group.tick(loop.now(), true);
                      return Future.succeededFuture(
                          group.pool().entries().stream().filter(PoolEntry::isIdle).count());
                    });
        skipped.addAndGet(Duration.ofSeconds(5).toNanos());
        eventually().until(serving, idle -> idle == 1);
        skipped.addAndGet(Duration.ofMinutes(11).toNanos());
        eventually().during(Duration.ofMillis(200)).until(serving, idle -> idle == 1);

        skipped.addAndGet(Duration.ofSeconds(40).toNanos());
        assertThat(unused.call()).isTrue();
        assertThat(limitOf(cap)).isEqualTo(7);

        skipped.addAndGet(Duration.ofSeconds(20).toNanos());
        eventually().until(unused, needed -> !needed);
        assertThat(limitOf(cap)).isGreaterThan(7);
        assertThat(backends.of(group.config().backend()).topology.beginProbing()).isTrue();
        String backendsLeft =
            "SELECT count(*) FROM pg_stat_activity WHERE usename = '%s'".formatted(direct.user());
        eventually().until(() -> Postgres.shared().admin().query(backendsLeft), "0"::equals);
      } finally {
        vertx.close().await();
      }
    }
  }

  private static <T> T on(Context context, Supplier<Future<T>> task) throws Exception {
    var outcome = new CompletableFuture<T>();
    context.runOnContext(
        started -> task.get().onComplete(outcome::complete, outcome::completeExceptionally));
    return outcome.get(20, TimeUnit.SECONDS);
  }

  private static int limitOf(ConnectionCap cap) {
    return new Slots.Claim(List.of(cap), Purpose.ERRAND, () -> {}).obstacle().value();
  }
}
