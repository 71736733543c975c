package dev.carpool.admin.monitor;

import dev.carpool.admin.snapshot.Control;
import dev.carpool.admin.snapshot.LoginSnapshot;
import dev.carpool.admin.snapshot.PoolKey;
import dev.carpool.admin.snapshot.PoolSnapshot;
import dev.carpool.admin.snapshot.PoolerSnapshot;
import dev.carpool.config.PoolConfig;
import dev.carpool.config.Settings;
import dev.carpool.login.RefusalReason;
import dev.carpool.memory.MemoryUse;
import dev.carpool.stats.Stats;
import io.vertx.core.Future;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.Deque;
import java.util.HashSet;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import java.util.function.BiConsumer;
import java.util.function.IntFunction;
import java.util.function.LongSupplier;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Keeps the books from the poolers' snapshots, and notices a stuck pooler. Admin event loop only.
 */
public final class Monitor {

  /** A pooler that has not answered for this long is reported as stuck. */
  public static final Duration STUCK = Duration.ofSeconds(2);

  private static final int TIMELINE_SECONDS = 300;
  private static final long MINUTE = TimeUnit.MINUTES.toNanos(1);

  /** How long, and how many, accounts are kept after their last pool has gone. */
  private static final long RETENTION = TimeUnit.HOURS.toNanos(1);

  private static final int MAX_RETAINED = 1000;

  /** How long a reader waits for a busy pooler before it settles for that pooler's last report. */
  private static final long PATIENCE_MILLIS = 1000;

  /** How long a second stays open for a pooler whose snapshot is late. */
  private static final long LONGEST_SECOND = TimeUnit.MILLISECONDS.toNanos(1500);

  /**
   * One second of the whole process, for the charts.
   *
   * @param at when it ended
   * @param longestWait the oldest wait that was still going on then
   * @param refused the logins that were turned away in it
   */
  public record Point(
      long at, Interval second, long longestWait, Map<RefusalReason, Long> refused) {}

  /** A question that is put to a pooler again and again, but never while it is still open. */
  private static final class Question {
    Future<?> answer = Future.succeededFuture();
    long askedAt;
  }

  /** What is known of one pooler. */
  private static final class Line {
    final Question ping = new Question();
    final Question snapshot = new Question();
    @Nullable PoolerSnapshot latest;
    boolean published;

    /** The age of the oldest question that it has not answered. */
    Duration silence(long now) {
      return Duration.ofNanos(
          Stream.of(ping, snapshot)
              .mapToLong(question -> question.answer.isComplete() ? 0 : now - question.askedAt)
              .max()
              .orElse(0));
    }
  }

  private final Control control;
  private final LongSupplier clock;
  private final BiConsumer<Integer, Duration> lag;
  private final List<Line> lines;
  private final Map<PoolKey, Account> accounts = new TreeMap<>();
  private final Stats total = new Stats();
  private final SeriesChoice series = new SeriesChoice();
  private final StatsWindow second = new StatsWindow(Stats::new);
  private final Deque<Point> timeline = new ArrayDeque<>();
  private final Logins logins = new Logins();

  private long secondStart;
  private long minuteStart;

  /**
   * Makes a monitor that has asked nothing yet.
   *
   * @param clock nanoseconds, on the scale of the snapshots' times
   * @param lag told how long each pooler's event loop took to get to each question
   */
  public Monitor(Control control, LongSupplier clock, BiConsumer<Integer, Duration> lag) {
    this.control = control;
    this.clock = clock;
    this.lag = lag;
    lines = Stream.generate(Line::new).limit(control.config().poolers()).toList();
    secondStart = clock.getAsLong();
    minuteStart = secondStart;
  }

  /** Starts taking the published snapshots. A second ends once each pooler has sent one. */
  public void subscribe() {
    for (int i = 0; i < lines.size(); i++) {
      int pooler = i;
      control.subscribe(
          pooler,
          snapshot -> {
            take(pooler, snapshot);
            lines.get(pooler).published = true;
            if (lines.stream().allMatch(line -> line.published)) {
              endSecond();
            }
          });
    }
  }

  /** Pings the poolers, for their lag and for {@link #silence}. Call it once a second. */
  public void probe() {
    for (int i = 0; i < lines.size(); i++) {
      ask(i, lines.get(i).ping, control::ping);
    }
    if (clock.getAsLong() - secondStart > LONGEST_SECOND) {
      endSecond();
    }
  }

  /** Brings the books up to this moment, for a scrape or a report. Never fails. */
  public Future<?> refresh() {
    List<Future<?>> answers = new ArrayList<>();
    for (int i = 0; i < lines.size(); i++) {
      Question question = lines.get(i).snapshot;
      ask(
          i,
          question,
          p -> control.snapshot(p).onSuccess(s -> take(p, s)).map(PoolerSnapshot::takenAt));
      // Each has its own time-out, which unlike that of a join fires on this event loop.
      answers.add(question.answer.timeout(PATIENCE_MILLIS, TimeUnit.MILLISECONDS));
    }
    return Future.join(answers).otherwiseEmpty();
  }

  private void ask(int pooler, Question question, IntFunction<Future<Long>> answeredAt) {
    if (question.answer.isComplete()) {
      long now = clock.getAsLong();
      question.askedAt = now;
      question.answer =
          answeredAt.apply(pooler).onSuccess(at -> lag.accept(pooler, Duration.ofNanos(at - now)));
    }
  }

  private void take(int pooler, PoolerSnapshot snapshot) {
    Line line = lines.get(pooler);
    // Replies and publications come by different addresses, and an older one would lower a counter.
    if (line.latest != null && snapshot.takenAt() - line.latest.takenAt() < 0) {
      return;
    }
    line.latest = snapshot;
    logins.update(pooler, snapshot.logins(), snapshot.takenAt());
    for (PoolSnapshot pool : snapshot.pools()) {
      Account account = accounts.computeIfAbsent(pool.key(), unused -> open(pool.config()));
      Stats delta = account.update(pooler, pool, snapshot.takenAt());
      if (delta != null) {
        total.add(delta);
        second.add(delta);
        series.count(account, delta);
      }
    }
    accounts.values().forEach(account -> account.dropIfAbsent(pooler, snapshot.takenAt()));
  }

  private Account open(PoolConfig config) {
    Account account = new Account(config);
    series.open(account, control.config().get(Settings.METRICS_MAX_POOLS));
    return account;
  }

  private void endSecond() {
    lines.forEach(line -> line.published = false);
    long now = clock.getAsLong();
    double seconds = Math.max(1, now - secondStart) / 1e9;
    secondStart = now;
    second.roll(seconds);
    accounts.values().forEach(a -> a.rollSecond(seconds, control.paused(a.key().database())));
    series.review(control.config().get(Settings.METRICS_MAX_POOLS));
    timeline.add(new Point(now, second.last(), longestWait(), logins.roll()));
    if (timeline.size() > TIMELINE_SECONDS) {
      timeline.remove();
    }
    if (now - minuteStart >= MINUTE) {
      accounts.values().forEach(account -> account.rollMinute((now - minuteStart) / 1e9));
      minuteStart = now;
      forgetDeparted(now);
    }
  }

  private void forgetDeparted(long now) {
    int retained = 0;
    for (Iterator<Account> all = accounts.values().iterator(); all.hasNext(); ) {
      Account account = all.next();
      if (account.pools() == 0
          && (now - account.lastSeen() > RETENTION || ++retained > MAX_RETAINED)) {
        series.forget(account);
        all.remove();
      }
    }
  }

  /** Every database and user seen lately, in order. */
  public Collection<Account> accounts() {
    return Collections.unmodifiableCollection(accounts.values());
  }

  /** Those accounts that have a pool now. */
  public List<Account> live() {
    return accounts.values().stream().filter(account -> account.pools() > 0).toList();
  }

  /** The accounts by database, in a new sorted map. */
  public Map<String, List<Account>> byDatabase() {
    return accounts.values().stream()
        .collect(Collectors.groupingBy(a -> a.key().database(), TreeMap::new, Collectors.toList()));
  }

  /** All that has been counted since the start. The caller does not change it. */
  public Stats total() {
    return total;
  }

  public SeriesChoice series() {
    return series;
  }

  public Logins logins() {
    return logins;
  }

  /** The age in nanoseconds of the oldest wait, of a request or of a login held by a pause. */
  public long longestWait() {
    return logins.held().stream()
        .mapToLong(LoginSnapshot.Held::nanos)
        .reduce(Account.counts(live()).longestWait(), Math::max);
  }

  /** What all poolers hold in memory. */
  public MemoryUse memory() {
    return lines.stream()
        .map(line -> line.latest == null ? MemoryUse.NONE : line.latest.memory())
        .reduce(MemoryUse.NONE, MemoryUse::plus);
  }

  /** The last few minutes, oldest first. */
  public Collection<Point> timeline() {
    return Collections.unmodifiableCollection(timeline);
  }

  /** The age of the oldest question that a pooler has not answered. */
  public Duration silence() {
    long now = clock.getAsLong();
    return lines.stream()
        .map(line -> line.silence(now))
        .max(Comparator.naturalOrder())
        .orElseThrow();
  }

  /** What is wrong now, the worst first. */
  public List<Incident> incidents() {
    long now = clock.getAsLong();
    Diagnosis diagnosis = new Diagnosis(live(), now);
    for (int i = 0; i < lines.size(); i++) {
      Duration silence = lines.get(i).silence(now);
      if (silence.compareTo(STUCK) >= 0) {
        diagnosis.stuck(i, silence);
      }
    }
    control.hosts().forEach(diagnosis::host);
    Set<String> databases = new HashSet<>(byDatabase().keySet());
    databases.addAll(control.config().databases().keySet());
    logins.held().forEach(login -> databases.add(login.database()));
    if (control.paused(null)) {
      diagnosis.pause(null, logins.held());
    } else {
      databases.stream()
          .filter(control::paused)
          .forEach(database -> diagnosis.pause(database, logins.held()));
    }
    diagnosis.waits();
    databases.stream().filter(control::disabled).map(Admissions::disabled).forEach(diagnosis::add);
    if (logins.atLimit().count(now) > 0) {
      diagnosis.add(Admissions.refused(logins.atLimit(), live(), now));
    }
    return diagnosis.incidents();
  }

  /** Advice on sizes, for all that these incidents do not concern. */
  public List<Advice> sizing(List<Incident> incidents) {
    return Advisor.advise(
        incidents, live(), lines.size(), Runtime.getRuntime().availableProcessors());
  }

  /** The incidents, and then the advice on sizes. */
  public List<Advice> advice() {
    List<Incident> incidents = incidents();
    return Stream.concat(incidents.stream().map(Incident::inFull), sizing(incidents).stream())
        .toList();
  }
}
