package dev.carpool.transport;

import dev.carpool.memory.MemoryBudget;
import dev.carpool.memory.MemoryLimits;
import dev.carpool.memory.Reservations;
import io.netty.channel.EventLoop;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.util.ArrayDeque;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;

/**
 * One pooler's event loop. It runs what should happen once a turn, after every ready socket has
 * been read: batches are formed from what arrived together, and each socket is flushed once.
 * Servers are flushed first, so that they work while the clients get their answers.
 */
public final class Loop {
  /** How much too early {@link #within} may run a task. */
  public static final int COARSE_MILLIS = 5;

  public final MemoryBudget memory;
  public final Reservations reservations;

  private final EventLoop eventLoop;
  private final LongSupplier clock;
  private final ArrayDeque<Runnable> tasks = new ArrayDeque<>();
  private final ArrayDeque<Outbox> toServers = new ArrayDeque<>();
  private final ArrayDeque<Outbox> toClients = new ArrayDeque<>();
  private final Runnable endOfTurn = this::endTurn;
  private boolean scheduled;
  private boolean reviewing;

  public Loop(EventLoop eventLoop, LongSupplier clock) {
    this(eventLoop, clock, MemoryLimits.ofThisProcess(1));
  }

  private Loop(EventLoop eventLoop, LongSupplier clock, MemoryLimits limits) {
    this.memory = new MemoryBudget(limits);
    this.reservations = new Reservations(memory);
    this.eventLoop = eventLoop;
    this.clock = clock;
  }

  /** The loop of a verticle, with the system's clock. */
  public static Loop of(Context context) {
    return new Loop(Transports.eventLoop(context), System::nanoTime);
  }

  /** The same, for a verticle that serves clients. */
  public static Loop of(Context context, MemoryLimits limits) {
    return new Loop(Transports.eventLoop(context), System::nanoTime, limits);
  }

  /** Brings memory within its budget, and gives room to those who wait, once this turn is over. */
  public void reviewMemory() {
    if (!reviewing) {
      reviewing = true;
      atEndOfTurn(
          () -> {
            reviewing = false;
            memory.enforce();
            reservations.serve(now());
          });
    }
  }

  /** The time in nanoseconds, on the scale of {@link System#nanoTime}. */
  public long now() {
    return clock.getAsLong();
  }

  /** Runs the task ahead of this turn's flushes. */
  public void atEndOfTurn(Runnable task) {
    tasks.addLast(task);
    schedule();
  }

  /** Runs the task on this loop, or throws if it has stopped. Safe on any thread. */
  public void execute(Runnable task) {
    eventLoop.execute(task);
  }

  /** Runs the task later, unless the loop has stopped by then. */
  public void after(long millis, Runnable task) {
    if (!eventLoop.isShuttingDown()) {
      var unused = eventLoop.schedule(task, millis, TimeUnit.MILLISECONDS);
    }
  }

  /**
   * The same, for a timer that every busy client has. Such timers strike together, since each one
   * alone would cost a wake-up.
   */
  public void within(long millis, Runnable task) {
    long delay = TimeUnit.MILLISECONDS.toNanos(millis);
    delay -= Math.floorMod(now() + delay, TimeUnit.MILLISECONDS.toNanos(COARSE_MILLIS));
    if (!eventLoop.isShuttingDown()) {
      var unused = eventLoop.schedule(task, delay, TimeUnit.NANOSECONDS);
    }
  }

  /** Succeeds after a time. */
  public Future<Void> pause(long millis) {
    return Future.future(later -> after(millis, later::complete));
  }

  /** Succeeds when work on this loop has ended, in whatever way, or when the time is up. */
  public Future<Void> atMost(long millis, Future<?> work) {
    if (work.isComplete() || eventLoop.isShuttingDown()) {
      return Future.succeededFuture();
    }
    Promise<Void> over = Promise.promise();
    var timer = eventLoop.schedule(() -> over.tryComplete(), millis, TimeUnit.MILLISECONDS);
    work.onComplete(
        done -> {
          timer.cancel(false);
          over.tryComplete();
        });
    return over.future();
  }

  void flushAtEndOfTurn(Outbox outbox, boolean toServer) {
    (toServer ? toServers : toClients).addLast(outbox);
    schedule();
  }

  private void schedule() {
    if (!scheduled && !eventLoop.isShutdown()) {
      scheduled = true;
      eventLoop.execute(endOfTurn);
    }
  }

  private void endTurn() {
    try {
      for (Runnable task = tasks.pollFirst(); task != null; task = tasks.pollFirst()) {
        task.run();
      }
      flush(toServers);
      flush(toClients);
    } finally {
      scheduled = false;
      if (!tasks.isEmpty() || !toServers.isEmpty() || !toClients.isEmpty()) {
        schedule();
      }
    }
  }

  private static void flush(ArrayDeque<Outbox> outboxes) {
    for (Outbox next = outboxes.pollFirst(); next != null; next = outboxes.pollFirst()) {
      next.endTurn();
    }
  }
}
