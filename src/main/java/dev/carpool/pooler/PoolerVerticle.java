package dev.carpool.pooler;

import dev.carpool.config.Settings;
import dev.carpool.connect.ServerLogin;
import dev.carpool.frontend.CancelKeys;
import dev.carpool.login.Security;
import dev.carpool.routing.Poolers;
import io.vertx.core.Future;
import io.vertx.core.VerticleBase;
import java.util.Objects;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** Runs one pooler on its own event loop. Others reach it only through the {@link PoolerBus}. */
public final class PoolerVerticle extends VerticleBase {
  private static final int TICK_MILLIS = 50;
  private static final int ROUND_MILLIS = 250;
  private static final int SNAPSHOT_MILLIS = 1000;
  private static final int SLOW_LOG_MILLIS = 1000;

  private final int index;
  private final Security security;
  private final PoolerBus bus;
  private final PoolerServices services;
  private @Nullable LoginRouter router;

  public PoolerVerticle(int index, Security security, PoolerBus bus, PoolerServices services) {
    this.index = index;
    this.security = security;
    this.bus = bus;
    this.services = services;
  }

  @Override
  public Future<?> start() {
    ServerLogin serverLogin = new ServerLogin(context);
    SiblingClients siblings = new SiblingClients(context, services.siblings());
    Poolers poolers =
        new BusPoolers(
            context, bus, index, security.config().poolers(), services.notifications(), siblings);
    Pooler pooler = new Pooler(context, security.config(), poolers, services, serverLogin);
    Function<byte[], Future<Boolean>> cancel =
        key ->
            cancel(pooler, key)
                .compose(known -> known ? Future.succeededFuture(true) : siblings.cancel(key));
    LoginRouter logins = new LoginRouter(context, serverLogin, pooler, security, services, cancel);
    router = logins;
    Inspector inspector = new Inspector(pooler, index);
    WaitLog waits = new WaitLog(inspector);
    bus.serve(index, new PoolerCommand.Parts(pooler, logins, inspector));
    vertx.setPeriodic(TICK_MILLIS, timer -> pooler.tick());
    vertx.setPeriodic(
        ROUND_MILLIS,
        timer -> {
          logins.reviewHeld();
          waits.check(pooler.groups(), pooler.config().get(Settings.LOG_WAIT_THRESHOLD));
        });
    vertx.setPeriodic(
        SNAPSHOT_MILLIS, timer -> bus.publish(index, inspector.snapshot(logins.snapshot())));
    vertx.setPeriodic(SLOW_LOG_MILLIS, timer -> SlowLog.write(pooler.groups()));
    services.listeners().serve(context, logins::accept);
    return Future.succeededFuture();
  }

  @Override
  public Future<?> stop() {
    Objects.requireNonNull(router).close();
    return Future.succeededFuture();
  }

  /** Takes a cancel request to the pooler that its key names. */
  private Future<Boolean> cancel(Pooler pooler, byte[] key) {
    int owner = CancelKeys.owner(key, pooler.config().poolers());
    return owner == index
        ? pooler.cancel(key)
        : bus.ask(owner, new PoolerCommand.Cancel(key), PoolerBus.DEADLINE);
  }
}
