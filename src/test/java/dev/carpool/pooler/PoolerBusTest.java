package dev.carpool.pooler;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.carpool.admin.console.Console;
import dev.carpool.admin.monitor.Monitor;
import dev.carpool.admin.snapshot.Control;
import dev.carpool.config.Config;
import dev.carpool.config.ConfigLoader;
import dev.carpool.config.ListenerConfig;
import dev.carpool.login.Security;
import dev.carpool.topology.Backends;
import dev.carpool.transport.Listeners;
import dev.carpool.transport.Siblings;
import dev.carpool.transport.Takeover;
import dev.carpool.transport.Transports;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import io.vertx.core.Vertx;
import io.vertx.core.VertxOptions;
import io.vertx.core.eventbus.ReplyException;
import io.vertx.junit5.VertxExtension;
import io.vertx.junit5.VertxTestContext;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;

/** Real poolers, with no clients, reached as the rest of the process reaches them. */
@ExtendWith(VertxExtension.class)
class PoolerBusTest {
  private static final int POOLERS = 3;

  private final Config config =
      ConfigLoader.parse(
          "{poolers: 3, backend: '127.0.0.1:1', listen_host: 127.0.0.1, listen_port: 0}");
  private final Security security = Security.load(config);
  private final Vertx vertx = Transports.builder(config, new VertxOptions()).build();
  private final PoolerBus bus = new PoolerBus(vertx, POOLERS);
  private final List<Context> loops = new CopyOnWriteArrayList<>();
  private final CompletableFuture<Boolean> unstuck = new CompletableFuture<>();
  private Listeners listeners;

  @BeforeEach
  void deploy() {
    var owner = new Operations.Owner(Future::succeededFuture, (how, why) -> {});
    Control control =
        new Operations(
            bus,
            () -> config,
            () -> true,
            ListenerConfig::port,
            owner,
            new HostWatch(new Backends(), () -> config));
    Monitor monitor = new Monitor(control, System::nanoTime, (pooler, lag) -> {});
    Console console = new Console(vertx.getOrCreateContext(), control, monitor, "1");
    MeterRegistry meters = new SimpleMeterRegistry();
    var siblings = new Siblings(vertx.getOrCreateContext(), config);
    listeners = new Takeover(siblings).bind(vertx, config);
    var services =
        new PoolerServices(
            listeners, siblings, new Backends(), console, meters, new LoginMetrics(meters));
    for (int i = 0; i < POOLERS; i++) {
      PoolerVerticle pooler = new PoolerVerticle(i, security, bus, services);
      vertx
          .deployVerticle(
              context -> {
                loops.add(context);
                return pooler.deploy(context);
              })
          .await();
    }
    listeners.accept();
  }

  @AfterEach
  void close() {
    unstuck.complete(true);
    listeners.close().await();
    vertx.close().await();
  }

  private void stick(int pooler) {
    loops
        .get(pooler)
        .runOnContext(turn -> unstuck.completeOnTimeout(true, 20, TimeUnit.SECONDS).join());
  }

  @Test
  void everyPoolerPublishesSnapshotsUnasked(VertxTestContext test) {
    List<Future<Void>> publishers = new ArrayList<>();
    for (int i = 0; i < POOLERS; i++) {
      Promise<Void> twice = Promise.promise();
      AtomicInteger seen = new AtomicInteger();
      bus.subscribe(
          i,
          snapshot -> {
            if (seen.incrementAndGet() == 2) {
              twice.complete();
            }
          });
      publishers.add(twice.future());
    }
    Future.all(publishers).onComplete(test.succeedingThenComplete());
  }

  @Test
  void aReloadIsCompleteOnlyWhenEveryPoolerHasAcknowledgedIt(VertxTestContext test) {
    stick(1);
    Future<Void> reloaded = bus.reload(security);
    // These queue behind the reload, so by their answers the other two have acknowledged it.
    bus.ask(0, new PoolerCommand.Ping(), PoolerBus.DEADLINE).await();
    bus.ask(2, new PoolerCommand.Ping(), PoolerBus.DEADLINE).await();
    assertThat(reloaded.isComplete()).isFalse();
    unstuck.complete(true);
    reloaded.onComplete(test.succeedingThenComplete());
  }

  @Test
  void aCommandReachesEveryPoolerAndTheAnswersComeInOrder(VertxTestContext test) {
    stick(1);
    Future<List<Long>> answers = bus.askAll(new PoolerCommand.Ping());
    long others = bus.ask(2, new PoolerCommand.Ping(), PoolerBus.DEADLINE).await();
    unstuck.complete(true);
    answers.onComplete(
        test.succeeding(
            times ->
                test.verify(
                    () -> {
                      assertThat(times).hasSize(POOLERS);
                      assertThat(times.get(1) - others).isPositive();
                      assertThat(times.get(2) - others).isNotPositive();
                      test.completeNow();
                    })));
  }

  @Test
  void aCommandThatThrowsFailsWithItsOwnException() {
    assertThatThrownBy(() -> bus.askAll(new PoolerCommand.Reload(null)).await())
        .isInstanceOf(NullPointerException.class);
    assertThatThrownBy(() -> bus.reload(null).await()).isInstanceOf(NullPointerException.class);
  }

  @Test
  void aStuckPoolerHoldsUpNeitherAQuestionNorAShutdown() throws Exception {
    stick(1);
    Duration brief = Duration.ofMillis(50);
    assertThatThrownBy(() -> bus.ask(1, new PoolerCommand.Ping(), brief).await())
        .isInstanceOf(ReplyException.class);
    bus.drain(brief).await(10, TimeUnit.SECONDS);
    bus.stop(brief).await(10, TimeUnit.SECONDS);
  }
}
