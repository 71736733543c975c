package dev.carpool.pooler;

import dev.carpool.Carpool;
import dev.carpool.admin.snapshot.ClientSnapshot;
import dev.carpool.admin.snapshot.Control;
import dev.carpool.admin.snapshot.PoolerSnapshot;
import dev.carpool.admin.snapshot.ServerSnapshot;
import dev.carpool.config.Config;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.routing.PoolGroup;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import io.vertx.core.eventbus.DeliveryOptions;
import io.vertx.core.eventbus.Message;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Carries out what operators ask of a running Carpool. Belongs to the admin event loop. */
public final class Operations implements Control {
  /** A pooler's silence is what the liveness probe looks for, so it must not end in a time-out. */
  private static final DeliveryOptions PATIENTLY =
      new DeliveryOptions().setSendTimeout(TimeUnit.DAYS.toMillis(1));

  private final Carpool carpool;
  private final Carpool.Owner owner;
  private Pauses pauses = Pauses.NONE;

  public Operations(Carpool carpool, Carpool.Owner owner) {
    this.carpool = carpool;
    this.owner = owner;
  }

  @Override
  public Config config() {
    return carpool.config();
  }

  @Override
  public boolean ready() {
    return carpool.isReady();
  }

  @Override
  public Future<PoolerSnapshot> snapshot(int pooler) {
    return carpool
        .vertx()
        .eventBus()
        .<PoolerSnapshot>request(PoolerVerticle.snapshotAddress(pooler), true, PATIENTLY)
        .map(Message::body);
  }

  @Override
  public Future<List<ClientSnapshot>> clients() {
    return gather(Inspector::clients);
  }

  @Override
  public Future<List<ClientSnapshot>> contenders() {
    return gather(Inspector::contenders);
  }

  @Override
  public Future<List<ServerSnapshot>> servers() {
    return gather(Inspector::servers);
  }

  @Override
  public boolean paused(String database) {
    return pauses.covers(database);
  }

  @Override
  public Future<?> pause(@Nullable String database) {
    return apply(pauses.with(database))
        .compose(applied -> Future.<Void>future(done -> awaitDrained(database, done)));
  }

  @Override
  public Future<?> resume(@Nullable String database) {
    return apply(pauses.without(database));
  }

  @Override
  public Future<?> reconnect(@Nullable String database) {
    return forEach(database, group -> group.pool().retireAll());
  }

  @Override
  public Future<?> kill(@Nullable String database) {
    PgError killed =
        PgError.fatal(SqlState.ADMIN_SHUTDOWN, "terminating connection due to KILL on the console");
    return apply(pauses.with(database))
        .compose(applied -> forEach(database, group -> group.disconnect(killed)));
  }

  @Override
  public Future<?> reload() {
    return owner
        .reloader()
        .get()
        .recover(
            failure ->
                Future.failedFuture(
                    PgError.error(
                        SqlState.CONFIG_FILE_ERROR,
                        "nothing was reloaded: " + failure.getMessage())));
  }

  @Override
  public void shutdown() {
    owner.stopper().run();
  }

  private Future<?> apply(Pauses next) {
    pauses = next;
    return onEach(verticle -> verticle.pause(next));
  }

  private void awaitDrained(@Nullable String database, Promise<Void> done) {
    if (!pauses.covers(database)) {
      done.fail(
          PgError.error(SqlState.QUERY_CANCELED, "RESUME came before the pause was complete"));
      return;
    }
    onEach(
            verticle ->
                verticle.ask(pooler -> groups(pooler, database).anyMatch(Operations::isConnected)))
        .onComplete(
            connected -> {
              if (connected.contains(true)) {
                carpool.vertx().setTimer(20, later -> awaitDrained(database, done));
              } else {
                done.complete();
              }
            },
            done::fail);
  }

  private static boolean isConnected(PoolGroup group) {
    return !group.pool().entries().isEmpty() || group.pool().opening() > 0;
  }

  private Future<?> forEach(@Nullable String database, Consumer<PoolGroup> action) {
    return onEach(
        verticle ->
            verticle.ask(
                pooler -> {
                  groups(pooler, database).forEach(action);
                  return true;
                }));
  }

  private static Stream<PoolGroup> groups(Pooler pooler, @Nullable String database) {
    return pooler.groups().stream()
        .filter(group -> database == null || group.config().database().equals(database));
  }

  private <T> Future<List<T>> gather(Function<Inspector, List<T>> list) {
    return onEach(verticle -> verticle.inspect(list))
        .map(lists -> lists.stream().flatMap(List::stream).toList());
  }

  /** Asks every pooler, and comes back to this event loop with the answers. */
  private <T> Future<List<T>> onEach(Function<PoolerVerticle, Future<T>> question) {
    Future<List<T>> answers =
        Future.all(carpool.poolers().stream().map(question).toList()).map(all -> all.<T>list());
    return Future.fromCompletionStage(
        answers.toCompletionStage(), carpool.vertx().getOrCreateContext());
  }
}
