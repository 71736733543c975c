package dev.carpool.connect;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.auth.Credential;
import dev.carpool.config.Config;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Postgres;
import dev.carpool.protocol.PgError;
import dev.carpool.session.Interner;
import dev.carpool.stats.Stats;
import dev.carpool.topology.Backends;
import dev.carpool.transport.Loop;
import dev.carpool.transport.Transports;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.Vertx;
import io.vertx.core.VertxOptions;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Test;

/** How long one login with PostgreSQL vouches for later clients, by a clock that the test moves. */
class LoginCheckClockTest {
  private final AtomicLong clock = new AtomicLong(System.nanoTime());

  @Test
  void aBusyPoolsProofIsRenewedAheadAndNoneStandsForMoreThanASecond() throws Exception {
    try (Database direct = Postgres.shared().createDatabase()) {
      Config config = EmbeddedCarpool.config(direct);
      Vertx vertx = Transports.builder(config, new VertxOptions()).build();
      try {
        Context context = vertx.getOrCreateContext();
        var check =
            new LoginCheck(
                new ServerConnector(
                    config.pool(direct.name(), direct.user()),
                    new Loop(Transports.eventLoop(context), clock::get),
                    new ServerLogin(context),
                    new Backends(),
                    new Interner<>(),
                    new Stats(),
                    error -> {}));
        assertThat(prove(context, check, direct)).isEqualTo("admitted");
        clock.addAndGet(TimeUnit.MILLISECONDS.toNanos(800));
        assertThat(prove(context, check, direct)).isEqualTo("admitted at once");
        var renewed = new CompletableFuture<Boolean>();
        context.runOnContext(
            now -> check.inTurn(() -> Future.succeededFuture(renewed.complete(true))));
        renewed.get(20, TimeUnit.SECONDS);
        Postgres.shared().admin().execute("ALTER ROLE " + direct.user() + " NOLOGIN");
        clock.addAndGet(TimeUnit.MILLISECONDS.toNanos(600));
        assertThat(prove(context, check, direct)).isEqualTo("admitted at once");
        clock.addAndGet(TimeUnit.MILLISECONDS.toNanos(400));
        assertThat(prove(context, check, direct)).isEqualTo("28000");
      } finally {
        vertx.close().await();
      }
    }
  }

  private static String prove(Context context, LoginCheck check, Database as) throws Exception {
    var outcome = new CompletableFuture<String>();
    context.runOnContext(
        started -> {
          Future<Void> proof = check.prove(Credential.password(as.password()), true);
          String success = proof.isComplete() ? "admitted at once" : "admitted";
          proof.onComplete(
              done -> outcome.complete(success),
              cause -> outcome.complete(PgError.from(cause).sqlState()));
        });
    return outcome.get(20, TimeUnit.SECONDS);
  }
}
