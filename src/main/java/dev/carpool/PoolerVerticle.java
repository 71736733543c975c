package dev.carpool;

import dev.carpool.backend.Backends;
import dev.carpool.frontend.CancelKeys;
import dev.carpool.frontend.Pooler;
import dev.carpool.frontend.login.Admitted;
import dev.carpool.frontend.login.ClientLogin;
import dev.carpool.frontend.login.Gate;
import dev.carpool.frontend.login.Login;
import dev.carpool.frontend.login.Security;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.transport.Listeners;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import io.vertx.core.VerticleBase;
import io.vertx.core.eventbus.Message;
import java.util.Objects;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** Runs one pooler on its own event loop, and joins it to the others by the event bus. */
final class PoolerVerticle extends VerticleBase implements Gate {
  private static final int TICK_MILLIS = 50;

  private final int index;
  private final Listeners listeners;
  private final Backends backends;
  private Security security;
  private @Nullable Pooler pooler;
  private @Nullable ClientLogin logins;

  PoolerVerticle(int index, Security security, Listeners listeners, Backends backends) {
    this.index = index;
    this.security = security;
    this.listeners = listeners;
    this.backends = backends;
  }

  /** Where a pooler takes a new {@link Security}, and with it the config. */
  static String configAddress(int index) {
    return "carpool.config." + index;
  }

  private static String cancelAddress(int index) {
    return "carpool.cancel." + index;
  }

  @Override
  public Future<?> start() {
    Pooler started = new Pooler(context, security.config(), index, backends);
    pooler = started;
    logins = new ClientLogin(context, () -> security, this);
    vertx.eventBus().localConsumer(configAddress(index), this::reconfigure);
    vertx
        .eventBus()
        .<byte[]>localConsumer(
            cancelAddress(index),
            message -> started.cancel(message.body()).onSuccess(message::reply));
    vertx.setPeriodic(TICK_MILLIS, timer -> started.tick());
    listeners.serve(context, logins::accept);
    return Future.succeededFuture();
  }

  /** Runs an action on the pooler's event loop. Safe on any thread. */
  <T> Future<T> ask(Function<Pooler, T> action) {
    Promise<T> answer = Promise.promise();
    context.runOnContext(turn -> Future.succeededFuture(pooler()).map(action).onComplete(answer));
    return answer.future();
  }

  /** Refuses new clients, and lets the others finish their transactions. Safe on any thread. */
  Future<Void> drain() {
    return ask(
        running -> {
          Objects.requireNonNull(logins)
              .refuseAll(PgError.fatal(SqlState.CANNOT_CONNECT_NOW, "Carpool is stopping"));
          running.drain();
          return null;
        });
  }

  @Override
  public Future<Admitted> admit(Login login) {
    return pooler().admit(login);
  }

  @Override
  public Future<Void> cancel(byte[] key, boolean forwarded) {
    int owner = CancelKeys.owner(key, security.config().poolers());
    Future<Boolean> known =
        owner == index
            ? pooler().cancel(key)
            : vertx.eventBus().<Boolean>request(cancelAddress(owner), key).map(Message::body);
    return known.mapEmpty();
  }

  private void reconfigure(Message<Security> message) {
    security = message.body();
    pooler().reconfigure(security.config());
    message.reply(true);
  }

  private Pooler pooler() {
    return Objects.requireNonNull(pooler);
  }
}
