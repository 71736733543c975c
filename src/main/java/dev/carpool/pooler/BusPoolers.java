package dev.carpool.pooler;

import dev.carpool.config.HostPort;
import dev.carpool.notify.NotifyDirectory;
import dev.carpool.routing.Poolers;
import dev.carpool.session.LoginIds;
import dev.carpool.topology.DatabaseSite;
import dev.carpool.transport.Transports;
import io.vertx.core.Context;
import io.vertx.core.Future;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Carries one pooler's requests to all of them over the bus. Belongs to that one's event loop. */
final class BusPoolers implements Poolers {
  /** A client waits for these answers. */
  private static final Duration DEADLINE = Duration.ofSeconds(5);

  private final Context context;
  private final PoolerBus bus;
  private final int index;
  private final int poolers;
  private final NotifyDirectory directory;
  private final SiblingClients siblings;

  BusPoolers(
      Context context,
      PoolerBus bus,
      int index,
      int poolers,
      NotifyDirectory directory,
      SiblingClients siblings) {
    this.siblings = siblings;
    this.context = context;
    this.bus = bus;
    this.index = index;
    this.poolers = poolers;
    this.directory = directory;
  }

  @Override
  public NotifyDirectory directory() {
    return directory;
  }

  @Override
  public int pooler() {
    return index;
  }

  @Override
  public Future<?> catchUp(int pooler, DatabaseSite site) {
    return ask(pooler, new PoolerCommand.CatchUp(site), PoolerBus.DEADLINE);
  }

  @Override
  public Future<List<Client>> find(HostPort server, @Nullable Set<Integer> processIds) {
    IntStream owners =
        processIds == null
            ? IntStream.range(0, poolers)
            : processIds.stream().mapToInt(id -> LoginIds.pooler(id, poolers)).distinct();
    Set<Integer> wanted = processIds == null ? null : Set.copyOf(processIds);
    Future<List<Client>> elsewhere = siblings.find(server, wanted);
    return askEach(owners, new PoolerCommand.FindClients(server, wanted))
        .compose(
            own ->
                elsewhere.map(
                    theirs ->
                        Stream.concat(own.stream().flatMap(List::stream), theirs.stream())
                            .limit(PoolerCommand.FindClients.MAX_FOUND)
                            .toList()));
  }

  @Override
  public Future<?> signal(Signal signal) {
    int owner = LoginIds.pooler(signal.processId(), poolers);
    return Future.join(
        ask(owner, new PoolerCommand.SignalClient(signal), DEADLINE), siblings.signal(signal));
  }

  @Override
  public Future<?> vacate(DatabaseSite site, int asker) {
    return askEach(IntStream.range(0, poolers), new PoolerCommand.ShowOccupants(site, asker))
        .compose(
            occupied ->
                occupied.contains(true)
                    ? Future.succeededFuture()
                    : askEach(IntStream.range(0, poolers), new PoolerCommand.Vacate(site)));
  }

  private <T> Future<List<T>> askEach(IntStream which, PoolerCommand<T> command) {
    return Future.all(which.mapToObj(pooler -> ask(pooler, command, DEADLINE)).toList())
        .map(all -> all.<T>list());
  }

  /** A socket's handler runs on the event loop, but outside the context that an answer goes to. */
  private <T> Future<T> ask(int pooler, PoolerCommand<T> command, Duration deadline) {
    return Transports.on(context, () -> bus.ask(pooler, command, deadline));
  }
}
