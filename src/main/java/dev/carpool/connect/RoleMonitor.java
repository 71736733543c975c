package dev.carpool.connect;

import dev.carpool.auth.Credential;
import dev.carpool.backend.ServerConnection;
import dev.carpool.config.HostPort;
import dev.carpool.pool.Slot;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.topology.Backend;
import dev.carpool.topology.HostStatus;
import dev.carpool.topology.Topology;
import dev.carpool.transport.Loop;
import io.vertx.core.Future;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.BiFunction;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Probes the role of every host of a backend, for all poolers. Carpool has no login of its own, so
 * one pool at a time lends its user and credential. Belongs to that pool's event loop.
 */
final class RoleMonitor {
  private static final Logger LOG = LoggerFactory.getLogger(RoleMonitor.class);
  private static final long INTERVAL = TimeUnit.MILLISECONDS.toNanos(200);

  /** A connection that fails this fast was turned away, not lost on the way. */
  private static final long AT_ONCE = TimeUnit.SECONDS.toNanos(1);

  private final Loop loop;
  private final BiFunction<HostPort, Credential, Future<ServerConnection>> logIn;
  private final Runnable onProbed;
  private final Topology topology;
  private final Slot slot;
  private final List<Probe> probes;
  private final long beganAt;
  private Credential credential;
  private boolean stopped;

  /** Some host has accepted the credential, so it is not a stranger's guess. */
  private boolean vouched;

  RoleMonitor(
      Loop loop,
      Backend backend,
      Credential credential,
      BiFunction<HostPort, Credential, Future<ServerConnection>> logIn,
      Runnable onProbed) {
    this.loop = loop;
    this.logIn = logIn;
    this.onProbed = onProbed;
    this.beganAt = loop.now();
    this.topology = backend.topology;
    this.credential = credential;
    this.slot = backend.slotForProbes();
    this.probes = topology.hosts().stream().map(Probe::new).toList();
  }

  Credential credential() {
    return credential;
  }

  void credential(Credential proven) {
    credential = proven;
    vouch();
  }

  long beganAt() {
    return beganAt;
  }

  /** Once every host has been tried: a refusal that waiting will not mend, if there was one. */
  @Nullable PgError refusal() {
    PgError refusal = null;
    for (Probe probe : probes) {
      if (!probe.tried) {
        return null;
      }
      refusal = refusal == null ? probe.refusal : refusal;
    }
    return refusal;
  }

  void tick(long now, Duration timeout) {
    probes.forEach(probe -> probe.tick(now, timeout));
  }

  void stop() {
    stopped = true;
    for (Probe probe : probes) {
      probe.disconnect();
      if (probe.refusal != null) {
        // The host may well let the next pool in.
        topology.doubt(probe.host);
      }
    }
    slot.release();
    topology.endProbing();
  }

  /** From now on a host that refuses the credential counts as unusable. */
  private void vouch() {
    for (Probe probe : probes) {
      if (!vouched && !stopped && probe.refusal != null) {
        topology.saw(probe.host, new HostStatus.Unreachable());
      }
    }
    vouched = true;
  }

  /** One host's connection, with at most one question in flight. */
  private final class Probe {
    private final HostPort host;
    private @Nullable ServerConnection server;
    private @Nullable PgError refusal;
    private RoleQuery query = RoleQuery.WAL;
    private long askedAt = loop.now() - INTERVAL;
    private boolean busy;
    private boolean tried;

    Probe(HostPort host) {
      this.host = host;
    }

    void tick(long now, Duration timeout) {
      ServerConnection open = server != null && server.isOpen() ? server : null;
      if (busy) {
        if (open != null && now - askedAt > timeout.toNanos()) {
          topology.saw(host, new HostStatus.Silent());
          disconnect();
        }
      } else if (!stopped && now - askedAt >= (refusal == null ? INTERVAL : 5 * INTERVAL)) {
        busy = true;
        askedAt = now;
        (open != null ? Future.succeededFuture(open) : connect())
            .compose(this::ask)
            .onComplete(
                found -> report(found, null),
                failure -> failed(PgError.from(failure), open, timeout));
      }
    }

    void disconnect() {
      ServerConnection open = server;
      server = null;
      if (open != null) {
        open.close();
        var unused = open.channel().close();
      }
    }

    private Future<ServerConnection> connect() {
      return logIn
          .apply(host, credential)
          .map(
              opened -> {
                server = opened;
                query = RoleQuery.WAL;
                vouch();
                askedAt = loop.now();
                if (stopped) {
                  disconnect();
                }
                return opened;
              });
    }

    private Future<HostStatus> ask(ServerConnection open) {
      return query
          .ask(open)
          .recover(
              failure -> {
                PgError error = PgError.from(failure);
                RoleQuery next = query.after(error);
                if (next == null || !open.isOpen()) {
                  return Future.failedFuture(failure);
                }
                if (query == RoleQuery.WAL) {
                  LOG.info("{} shows no timeline or WAL position: {}", host, error.message());
                }
                query = next;
                return ask(open);
              });
    }

    /** A backend that was terminated, or a full server, does not mean that the host is down. */
    private void failed(PgError error, @Nullable ServerConnection used, Duration timeout) {
      disconnect();
      if (used != null && error.sqlState().equals(SqlState.CONNECTION_FAILURE)) {
        busy = false;
      } else if (error.sqlState().equals(SqlState.CANNOT_CONNECT_NOW)
          || (error.sqlState().equals(SqlState.UNABLE_TO_CONNECT)
              && loop.now() - askedAt < Math.min(AT_ONCE, timeout.toNanos() / 2))) {
        report(new HostStatus.Down(), null);
      } else {
        report(new HostStatus.Unreachable(), Outage.isRefusal(error) ? error : null);
      }
    }

    private void report(HostStatus status, @Nullable PgError refused) {
      busy = false;
      tried = true;
      refusal = refused;
      if (!stopped) {
        if (refused == null || vouched) {
          topology.saw(host, status);
        }
        onProbed.run();
      }
    }
  }
}
