package dev.carpool.pooler;

import dev.carpool.admin.snapshot.ClientSnapshot;
import dev.carpool.admin.snapshot.Control;
import dev.carpool.admin.snapshot.HostSnapshot;
import dev.carpool.admin.snapshot.PoolerSnapshot;
import dev.carpool.admin.snapshot.ServerSnapshot;
import dev.carpool.admin.snapshot.Shutdown;
import dev.carpool.admin.snapshot.StatementSnapshot;
import dev.carpool.config.Config;
import dev.carpool.config.ListenerConfig;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import io.vertx.core.Future;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.BiConsumer;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.function.ToIntFunction;
import org.jspecify.annotations.Nullable;

/** Carries out what operators ask of a running Carpool. Belongs to the admin event loop. */
public final class Operations implements Control {
  /** Whoever runs Carpool, and so reloads it, and stops it when given a way and a reason. */
  public record Owner(Supplier<Future<Void>> reloader, BiConsumer<Shutdown, String> stopper) {}

  /** A pooler's silence is what the liveness probe looks for, so it must not end in a time-out. */
  private static final Duration PATIENTLY = Duration.ofDays(1);

  private final PoolerBus bus;
  private final Supplier<Config> config;
  private final BooleanSupplier ready;
  private final ToIntFunction<ListenerConfig> ports;
  private final Owner owner;
  private final HostWatch hosts;
  private final Set<String> disabled = new HashSet<>();
  private Pauses pauses = Pauses.NONE;

  public Operations(
      PoolerBus bus,
      Supplier<Config> config,
      BooleanSupplier ready,
      ToIntFunction<ListenerConfig> ports,
      Owner owner,
      HostWatch hosts) {
    this.hosts = hosts;
    this.bus = bus;
    this.config = config;
    this.ready = ready;
    this.ports = ports;
    this.owner = owner;
  }

  @Override
  public Config config() {
    return config.get();
  }

  @Override
  public boolean ready() {
    return ready.getAsBoolean();
  }

  @Override
  public int port(ListenerConfig listener) {
    return ports.applyAsInt(listener);
  }

  @Override
  public Future<Long> ping(int pooler) {
    return bus.ask(pooler, new PoolerCommand.Ping(), PATIENTLY);
  }

  @Override
  public Future<PoolerSnapshot> snapshot(int pooler) {
    return bus.ask(pooler, new PoolerCommand.TakeSnapshot(), PATIENTLY);
  }

  @Override
  public void subscribe(int pooler, Consumer<PoolerSnapshot> reader) {
    bus.subscribe(pooler, reader);
  }

  @Override
  public Future<List<ClientSnapshot>> clients() {
    return gather(new PoolerCommand.ListClients());
  }

  @Override
  public Future<List<ClientSnapshot>> contenders() {
    return gather(new PoolerCommand.ListContenders());
  }

  @Override
  public Future<List<ServerSnapshot>> servers() {
    return gather(new PoolerCommand.ListServers());
  }

  @Override
  public Future<List<StatementSnapshot>> statements(int limit) {
    return gather(new PoolerCommand.ListStatements(limit))
        .map(all -> StatementSnapshot.merge(all, limit));
  }

  @Override
  public List<HostSnapshot> hosts() {
    return hosts.snapshots();
  }

  @Override
  public boolean paused(@Nullable String database) {
    return pauses.covers(database);
  }

  @Override
  public Future<?> pause(@Nullable String database) {
    PoolerCommand<Boolean> closed = new PoolerCommand.HasNoServers(database, true);
    return apply(pauses.with(database))
        .compose(applied -> bus.until(closed, () -> !pauses.covers(database)))
        .compose(
            complete ->
                complete
                    ? Future.succeededFuture()
                    : Future.failedFuture(
                        PgError.error(
                            SqlState.QUERY_CANCELED, "RESUME came before the pause was complete")));
  }

  @Override
  public Future<?> resume(@Nullable String database) {
    return apply(pauses.without(database));
  }

  @Override
  public Future<?> reconnect(@Nullable String database) {
    return bus.askAll(new PoolerCommand.Reconnect(database));
  }

  @Override
  public Future<?> kill(@Nullable String database) {
    return apply(pauses.with(database))
        .compose(done -> bus.askAll(new PoolerCommand.Kill(database)));
  }

  @Override
  public boolean disabled(String database) {
    return disabled.contains(database);
  }

  @Override
  public Future<?> disable(String database, boolean refuses) {
    if (refuses) {
      disabled.add(database);
    } else {
      disabled.remove(database);
    }
    return bus.askAll(new PoolerCommand.SetDisabled(Set.copyOf(disabled)));
  }

  @Override
  public Future<?> killClient(long id) {
    int poolers = config().poolers();
    return bus.ask(
            (int) (id % poolers), new PoolerCommand.KillClient(id / poolers), PoolerBus.DEADLINE)
        .compose(
            found ->
                found
                    ? Future.succeededFuture()
                    : Future.failedFuture(
                        PgError.error(
                            SqlState.INVALID_PARAMETER_VALUE, "no client has the id " + id)));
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
  public Future<?> shutdown(Shutdown how) {
    owner.stopper().accept(how, "SHUTDOWN on the console");
    return Future.succeededFuture();
  }

  private Future<?> apply(Pauses next) {
    pauses = next;
    return bus.askAll(new PoolerCommand.SetPauses(next));
  }

  private <T> Future<List<T>> gather(PoolerCommand<List<T>> list) {
    return bus.askAll(list).map(lists -> lists.stream().flatMap(List::stream).toList());
  }
}
