package dev.carpool.pooler;

import dev.carpool.admin.console.Console;
import dev.carpool.config.BackendConfig;
import dev.carpool.connect.ServerLogin;
import dev.carpool.frontend.CancelKeys;
import dev.carpool.login.Admitted;
import dev.carpool.login.ClientLogin;
import dev.carpool.login.Login;
import dev.carpool.login.LoginTarget;
import dev.carpool.login.RefusalReason;
import dev.carpool.login.Security;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.topology.Backend;
import dev.carpool.topology.Backends;
import dev.carpool.transport.Listeners;
import io.micrometer.core.instrument.MeterRegistry;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import io.vertx.core.VerticleBase;
import io.vertx.core.eventbus.Message;
import java.util.Objects;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** Runs one pooler on its own event loop, and joins it to the others by the event bus. */
public final class PoolerVerticle extends VerticleBase implements LoginTarget {
  private static final int TICK_MILLIS = 50;

  private final int index;
  private final Listeners listeners;
  private final Backends backends;
  private final Console console;
  private final MeterRegistry meters;
  private final LoginMetrics counts;
  private Security security;
  private @Nullable Pooler pooler;
  private @Nullable ClientLogin logins;
  private @Nullable LoginRouter loginRouter;

  public PoolerVerticle(
      int index,
      Security security,
      Listeners listeners,
      Backends backends,
      Console console,
      MeterRegistry meters,
      LoginMetrics counts) {
    this.counts = counts;
    this.console = console;
    this.meters = meters;
    this.index = index;
    this.security = security;
    this.listeners = listeners;
    this.backends = backends;
  }

  /** Where a pooler takes a new {@link Security}, and with it the config. */
  public static String configAddress(int index) {
    return "carpool.config." + index;
  }

  /** Where a pooler answers with a snapshot of its pools. */
  static String snapshotAddress(int index) {
    return "carpool.snapshot." + index;
  }

  private static String cancelAddress(int index) {
    return "carpool.cancel." + index;
  }

  @Override
  public Future<?> start() {
    ServerLogin serverLogin = new ServerLogin(context);
    Pooler started = new Pooler(context, security.config(), index, backends, serverLogin);
    pooler = started;
    logins = new ClientLogin(context, () -> security, this, serverLogin);
    vertx.eventBus().localConsumer(configAddress(index), this::reconfigure);
    vertx
        .eventBus()
        .<byte[]>localConsumer(
            cancelAddress(index),
            message -> started.cancel(message.body()).onSuccess(message::reply));
    loginRouter = new LoginRouter(context, serverLogin, started, index, console, meters);
    vertx
        .eventBus()
        .localConsumer(
            snapshotAddress(index),
            message ->
                message.reply(
                    loginRouter().inspector.snapshot(Objects.requireNonNull(logins).inProgress())));
    vertx.setPeriodic(TICK_MILLIS, timer -> started.tick());
    listeners.serve(
        context,
        (channel, listener) -> {
          counts.attempted();
          Objects.requireNonNull(logins).accept(channel, listener);
        });
    return Future.succeededFuture();
  }

  @Override
  public Future<?> stop() {
    loginRouter().close();
    return Future.succeededFuture();
  }

  /** Runs an action on the pooler's event loop. Safe on any thread. */
  public <T> Future<T> ask(Function<Pooler, T> action) {
    Promise<T> answer = Promise.promise();
    context.runOnContext(turn -> Future.succeededFuture(pooler()).map(action).onComplete(answer));
    return answer.future();
  }

  /** Reads the pooler on its event loop. Safe on any thread. */
  <T> Future<T> inspect(Function<Inspector, T> question) {
    return ask(running -> question.apply(loginRouter().inspector));
  }

  /** Pauses these databases and resumes the others. Safe on any thread. */
  Future<Boolean> pause(Pauses pauses) {
    return ask(
        running -> {
          loginRouter().pause(pauses);
          return true;
        });
  }

  /** Refuses new clients, and lets the others finish their transactions. Safe on any thread. */
  public Future<Void> drain() {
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
    Future<Admitted> admitted = loginRouter().admit(login);
    return login.replication() == null || Console.isConsole(login.database())
        ? admitted
        : admitted.map(counts::replicating);
  }

  @Override
  public void refused(RefusalReason reason) {
    counts.refused(reason);
  }

  @Override
  public Backend backend(BackendConfig config) {
    return backends.of(config);
  }

  @Override
  public Future<Void> cancel(byte[] key) {
    return loginRouter().cancel(key, this::cancelHere);
  }

  private Future<Boolean> cancelHere(byte[] key) {
    int owner = CancelKeys.owner(key, security.config().poolers());
    return owner == index
        ? pooler().cancel(key)
        : vertx.eventBus().<Boolean>request(cancelAddress(owner), key).map(Message::body);
  }

  private void reconfigure(Message<Security> message) {
    security = message.body();
    pooler().reconfigure(security.config());
    message.reply(true);
  }

  private LoginRouter loginRouter() {
    return Objects.requireNonNull(loginRouter);
  }

  private Pooler pooler() {
    return Objects.requireNonNull(pooler);
  }
}
