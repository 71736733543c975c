package dev.carpool.connect;

import dev.carpool.auth.Credential;
import dev.carpool.backend.ServerConnection;
import dev.carpool.config.HostPort;
import dev.carpool.pool.ConnectionCap;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.topology.Backend;
import dev.carpool.topology.HostStatus;
import dev.carpool.topology.Topology;
import io.vertx.core.Future;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Probes the role of every host of a backend, for all poolers. Carpool has no login of its own, so
 * one pool at a time lends its user and credential. Belongs to that pool's event loop.
 */
final class RoleMonitor {
  private static final long INTERVAL = TimeUnit.MILLISECONDS.toNanos(200);
  private static final Map<String, String> STARTUP =
      Map.of("application_name", "carpool: role probe");

  private final ServerConnector connector;
  private final HostSelector hosts;
  private final Topology topology;
  private final ConnectionCap.Slot slot;
  private final List<Probe> probes;
  private final long beganAt = System.nanoTime();
  private Credential credential;
  private boolean stopped;

  /** Some host has accepted the credential, so it is not a stranger's guess. */
  private boolean vouched;

  RoleMonitor(
      ServerConnector connector, HostSelector hosts, Backend backend, Credential credential) {
    this.connector = connector;
    this.hosts = hosts;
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

  void tick(long now) {
    probes.forEach(probe -> probe.tick(now));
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
    topology.endWatch();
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
    private long askedAt = System.nanoTime() - INTERVAL;
    private boolean busy;
    private boolean tried;

    Probe(HostPort host) {
      this.host = host;
    }

    void tick(long now) {
      ServerConnection open = server != null && server.isOpen() ? server : null;
      if (busy) {
        if (open != null
            && now - askedAt > connector.config().backend().connectTimeout().toNanos()) {
          topology.saw(host, new HostStatus.Silent());
          disconnect();
        }
      } else if (!stopped && now - askedAt >= (refusal == null ? INTERVAL : 5 * INTERVAL)) {
        busy = true;
        askedAt = now;
        (open != null ? Future.succeededFuture(open) : connect())
            .compose(HostStatus::ask)
            .onComplete(
                found -> report(found, null), failure -> failed(PgError.from(failure), open));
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
      return hosts
          .logIn(host, credential, STARTUP, true)
          .map(
              session -> {
                ServerConnection opened = new ServerConnection(session, connector);
                server = opened;
                vouch();
                askedAt = System.nanoTime();
                if (stopped) {
                  disconnect();
                }
                return opened;
              });
    }

    /** A backend that was terminated, or a full server, does not mean that the host is down. */
    private void failed(PgError error, @Nullable ServerConnection used) {
      disconnect();
      if (used != null && error.sqlState().equals(SqlState.CONNECTION_FAILURE)) {
        busy = false;
      } else {
        report(new HostStatus.Unreachable(), ServerConnector.isTemporary(error) ? null : error);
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
        connector.advanceOpenings();
      }
    }
  }
}
