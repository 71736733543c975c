package dev.carpool.pooler;

import dev.carpool.admin.snapshot.PoolerSnapshot;
import dev.carpool.login.Security;
import dev.carpool.stats.Counter;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import io.vertx.core.Vertx;
import io.vertx.core.buffer.Buffer;
import io.vertx.core.eventbus.DeliveryOptions;
import io.vertx.core.eventbus.EventBus;
import io.vertx.core.eventbus.Message;
import io.vertx.core.eventbus.MessageCodec;
import io.vertx.core.eventbus.MessageConsumer;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import java.util.stream.IntStream;

/** The only way to reach the poolers: their addresses on the event bus. Safe on any thread. */
public final class PoolerBus {
  /** How long a pooler has to answer. */
  public static final Duration DEADLINE = Duration.ofSeconds(30);

  private static final String COMMANDS = "carpool.commands.";
  private static final String SNAPSHOTS = "carpool.snapshots.";
  private static final String RELOAD = "carpool.reload";
  private static final String CODEC = "by-reference";

  /** The header that names where to answer, since a published message takes no reply. */
  private static final String ACKNOWLEDGE_TO = "acknowledge-to";

  private static final int POLL_MILLIS = 10;

  private final Vertx vertx;
  private final EventBus bus;
  private final int poolers;
  private final AtomicInteger reloads = new AtomicInteger();

  public PoolerBus(Vertx vertx, int poolers) {
    this.vertx = vertx;
    this.poolers = poolers;
    bus = vertx.eventBus().registerCodec(new ByReference());
  }

  /** Publishes a configuration, and completes once every pooler has acknowledged it. */
  public Future<Void> reload(Security next) {
    Promise<Void> done = Promise.promise();
    AtomicInteger missing = new AtomicInteger(poolers);
    // An address for each reload, so that a late acknowledgement cannot count for the next.
    MessageConsumer<Future<?>> acknowledgements =
        bus.localConsumer(
            RELOAD + "." + reloads.incrementAndGet(),
            outcome -> {
              if (outcome.body().failed()) {
                done.tryFail(outcome.body().cause());
              } else if (missing.decrementAndGet() == 0) {
                done.complete();
              }
            });
    bus.publish(
        RELOAD,
        new PoolerCommand.Reload(next),
        options().addHeader(ACKNOWLEDGE_TO, acknowledgements.address()));
    return done.future()
        .timeout(DEADLINE.toMillis(), TimeUnit.MILLISECONDS)
        .eventually(acknowledgements::unregister);
  }

  /** A counter's sum over the present pools. */
  public Future<Long> count(Counter counter) {
    return askAll(new PoolerCommand.Count(counter)).map(all -> all.stream().reduce(0L, Long::sum));
  }

  /** Admits nobody more, and serves the clients until they have left, for at most so long. */
  public Future<?> linger(Duration patience, BooleanSupplier hurry) {
    return settle(
        new PoolerCommand.Linger(patience), new PoolerCommand.HasNoClients(), patience, hurry);
  }

  /** Admits nobody more, and waits at most so long for the clients' transactions to end. */
  public Future<?> drain(Duration patience) {
    return settle(
        new PoolerCommand.Drain(), new PoolerCommand.HasNoClients(), patience, () -> false);
  }

  /** Disconnects everyone, and waits at most so long for the server connections to close. */
  public Future<?> stop(Duration patience) {
    return settle(
        new PoolerCommand.Stop(),
        new PoolerCommand.HasNoServers(null, false),
        patience,
        () -> false);
  }

  /** Asks one pooler. The future completes on the caller's context. */
  <T> Future<T> ask(int pooler, PoolerCommand<T> command, Duration deadline) {
    return bus.<Future<T>>request(
            COMMANDS + pooler, command, options().setSendTimeout(deadline.toMillis()))
        .compose(Message::body);
  }

  /** Asks every pooler. The answers come in the poolers' order, on the caller's context. */
  <T> Future<List<T>> askAll(PoolerCommand<T> command) {
    Future<List<T>> answers =
        Future.all(IntStream.range(0, poolers).mapToObj(i -> ask(i, command, DEADLINE)).toList())
            .map(all -> all.<T>list());
    return Future.fromCompletionStage(answers.toCompletionStage(), vertx.getOrCreateContext());
  }

  /** Asks until all poolers say yes, or it is time to give up. Tells whether they did. */
  Future<Boolean> until(PoolerCommand<Boolean> condition, BooleanSupplier giveUp) {
    return Future.future(met -> poll(condition, giveUp, met));
  }

  /** Takes a pooler's commands on the calling context, which must be that pooler's. */
  void serve(int pooler, PoolerCommand.Parts parts) {
    bus.<PoolerCommand<?>>localConsumer(
        COMMANDS + pooler,
        request -> run(request.body(), parts, outcome -> request.reply(outcome, options())));
    bus.<PoolerCommand<?>>localConsumer(
        RELOAD,
        reload -> {
          String sender = reload.headers().get(ACKNOWLEDGE_TO);
          run(reload.body(), parts, outcome -> bus.send(sender, outcome, options()));
        });
  }

  void publish(int pooler, PoolerSnapshot snapshot) {
    bus.publish(SNAPSHOTS + pooler, snapshot, options());
  }

  /** Passes on what a pooler publishes, on the calling context. */
  void subscribe(int pooler, Consumer<PoolerSnapshot> reader) {
    bus.<PoolerSnapshot>localConsumer(SNAPSHOTS + pooler, message -> reader.accept(message.body()));
  }

  /** The answer is a completed future, so that a failure arrives as the exception that it was. */
  private static void run(
      PoolerCommand<?> command, PoolerCommand.Parts parts, Consumer<Future<?>> answer) {
    Future.succeededFuture(parts)
        .compose(command::runOn)
        .onComplete(
            value -> answer.accept(Future.succeededFuture(value)),
            failure -> answer.accept(Future.failedFuture(failure)));
  }

  private Future<?> settle(
      PoolerCommand<Void> command,
      PoolerCommand<Boolean> settled,
      Duration patience,
      BooleanSupplier giveUp) {
    long deadline = System.nanoTime() + patience.toNanos();
    return askAll(command)
        .compose(
            told ->
                until(settled, () -> giveUp.getAsBoolean() || System.nanoTime() - deadline >= 0))
        .timeout(Math.max(1, patience.toMillis()), TimeUnit.MILLISECONDS)
        .recover(
            e -> e instanceof TimeoutException ? Future.succeededFuture() : Future.failedFuture(e));
  }

  private void poll(
      PoolerCommand<Boolean> condition, BooleanSupplier giveUp, Promise<Boolean> met) {
    if (giveUp.getAsBoolean()) {
      met.complete(false);
      return;
    }
    askAll(condition)
        .onComplete(
            answers -> {
              if (answers.contains(false)) {
                vertx.setTimer(POLL_MILLIS, later -> poll(condition, giveUp, met));
              } else {
                met.complete(true);
              }
            },
            met::fail);
  }

  private static DeliveryOptions options() {
    return new DeliveryOptions().setCodecName(CODEC);
  }

  /** Passes immutable values over the local event bus as they are. */
  private static final class ByReference implements MessageCodec<Object, Object> {
    @Override
    public Object transform(Object value) {
      return value;
    }

    @Override
    public void encodeToWire(Buffer buffer, Object value) {
      throw new UnsupportedOperationException("the event bus is not clustered");
    }

    @Override
    public Object decodeFromWire(int position, Buffer buffer) {
      throw new UnsupportedOperationException("the event bus is not clustered");
    }

    @Override
    public String name() {
      return CODEC;
    }

    @Override
    public byte systemCodecID() {
      return -1;
    }
  }
}
