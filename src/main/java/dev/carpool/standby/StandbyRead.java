package dev.carpool.standby;

import dev.carpool.backend.ServerConnection;
import dev.carpool.session.DeferredBegin;
import dev.carpool.session.RequestPreview;
import dev.carpool.session.Session;
import dev.carpool.sharing.ReadClient;
import dev.carpool.sharing.SharedRead;
import dev.carpool.sharing.Sharing;
import dev.carpool.sql.Analysis;
import dev.carpool.topology.WalPosition;
import dev.carpool.transport.Outbox;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * One client's try at a standby, reused for each of its reads. It ends with an answer, or with a
 * run on the primary of which the client cannot tell. Belongs to the client's event loop.
 */
public final class StandbyRead implements ReadClient {
  /** A try that fails after this long is not worth making again at once. */
  private static final long COSTLY_NANOS = TimeUnit.SECONDS.toNanos(1);

  private static final int MAX_SEATS = 16;

  private final StandbyRouter router;
  private final ReadClient client;
  private final Session session;
  private final RequestPreview request;
  private final Outbox out;

  /** Its {@link SharedRead} for each way to run, kept because each remembers its queue. */
  private final Map<Sharing, SharedRead> seats = new HashMap<>(2);

  private @Nullable StandbyPool standby;
  private @Nullable SharedRead seat;
  private @Nullable WalPosition position;
  private boolean alone;
  private boolean interrupted;
  private long work;
  private long share;

  /** Tells the present try from one that was withdrawn. */
  private int tries;

  /** {@code client} hears only {@link #answered} or {@link #runAlone}. */
  public StandbyRead(
      StandbyRouter router,
      ReadClient client,
      Session session,
      RequestPreview request,
      Outbox out) {
    this.router = router;
    this.client = client;
    this.session = session;
    this.request = request;
    this.out = out;
  }

  /** Starts a try for a request that the router {@linkplain StandbyRouter#takes takes}. */
  public void start() {
    int attempt = ++tries;
    interrupted = false;
    router
        .judge(analysis())
        .compose(judged -> router.primary.next())
        .onComplete(
            found -> {
              if (attempt == tries && found.succeeded()) {
                place(found.result());
              } else if (attempt == tries) {
                fallBack(OnPrimary.NO_POSITION);
              }
            });
  }

  /** Ends the try with no callback, unless the read has been sent. */
  public boolean withdraw() {
    if (seat != null && !seat.withdraw()) {
      return false;
    }
    end();
    return true;
  }

  /** Whether it has a connection to itself, for as long as it likes. */
  public boolean isRunningAlone() {
    return alone && seat != null && seat.isSent();
  }

  /** Has the read run on the primary, unless it is in a shared batch that answers it. */
  public void interrupt() {
    interrupted = true;
    if (withdraw()) {
      client.runAlone();
    } else if (seat != null) {
      seat.interrupt();
    }
  }

  /** As {@link SharedRead#share}. */
  public long share() {
    return share;
  }

  /** The client has gone. */
  public void abandon() {
    if (seat != null) {
      seat.abandon();
    }
    end();
  }

  @Override
  public void answered() {
    share = Objects.requireNonNull(seat).share();
    Objects.requireNonNull(standby).answered();
    router.home.stats().count(StandbyRouter.READS);
    DeferredBegin begin = session.deferredBegin();
    if (begin != null) {
      begin.queried();
    }
    end();
    client.answered();
  }

  @Override
  public void runAlone() {
    SharedRead failed = Objects.requireNonNull(seat);
    StandbyPool same = Objects.requireNonNull(standby);
    if (interrupted) {
      end();
      client.runAlone();
      return;
    }
    // It may only have been too slow or too large to share.
    if (!alone && failed.isSpoiled() && same.obstacle() == null && enqueue(same.alone, true)) {
      return;
    }
    boolean tooLarge = alone && failed.isTooLarge();
    if (tooLarge || (alone && router.home.loop().now() - since() > COSTLY_NANOS)) {
      router.shun(analysis());
    }
    fallBack(tooLarge ? OnPrimary.TOO_LARGE : OnPrimary.REPEATED);
  }

  /** The read has lost its standing while it waited, or the pool's defaults have changed. */
  @Override
  public void granted(ServerConnection server) {
    server.release();
    if (alone || !enqueue(Objects.requireNonNull(standby).alone, true)) {
      fallBack(OnPrimary.SESSION);
    }
  }

  @Override
  public void timedOut() {
    fallBack(OnPrimary.BUSY);
  }

  @Override
  public void refused(Throwable cause) {
    fallBack(OnPrimary.of(cause, OnPrimary.NO_STANDBY));
  }

  @Override
  public long tenant() {
    return client.tenant();
  }

  @Override
  public Object key() {
    return client.key();
  }

  @Override
  public @Nullable ServerConnection preferred() {
    return null;
  }

  @Override
  public long since() {
    return client.since();
  }

  private void place(WalPosition found) {
    Analysis read = analysis();
    OnPrimary obstacle = router.obstacle(read, session);
    StandbyPool chosen = router.choose();
    if (obstacle != null || chosen == null) {
      obstacle = obstacle != null ? obstacle : router.unavailable();
      fallBack(Objects.requireNonNullElse(obstacle, OnPrimary.NO_STANDBY));
      return;
    }
    position = router.readsClock(read, session) ? found : found.atAnyTime();
    standby = chosen;
    work = Sharing.cost(read);
    chosen.work += work;
    boolean shares = router.home.config().maxStreamsPerConnection() > 1;
    if (!(shares && enqueue(chosen.together, false)) && !enqueue(chosen.alone, true)) {
      fallBack(OnPrimary.SESSION);
    }
  }

  private boolean enqueue(Sharing sharing, boolean byItself) {
    if (seats.size() > MAX_SEATS) {
      seats.clear();
    }
    SharedRead next = seats.get(sharing);
    if (next == null) {
      next = new SharedRead(this, request, out);
      seats.put(sharing, next);
    }
    if (sharing.obstacle(session, next) != null) {
      return false;
    }
    seat = next;
    alone = byItself;
    next.enqueue(Objects.requireNonNull(position));
    return true;
  }

  private void fallBack(OnPrimary reason) {
    router.stays(reason);
    end();
    client.runAlone();
  }

  private void end() {
    tries++;
    if (standby != null) {
      standby.work -= work;
    }
    standby = null;
    seat = null;
  }

  private Analysis analysis() {
    return Objects.requireNonNull(request.analysis());
  }
}
