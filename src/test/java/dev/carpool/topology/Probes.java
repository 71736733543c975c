package dev.carpool.topology;

import dev.carpool.config.BackendConfig;
import dev.carpool.config.ConfigLoader;
import dev.carpool.config.HostPort;
import dev.carpool.topology.HostStatus.Primary;
import dev.carpool.topology.HostStatus.Snapshot;
import dev.carpool.topology.HostStatus.Standby;
import dev.carpool.topology.HostStatus.Wal;
import java.util.concurrent.TimeUnit;

/** Made-up reports, of a cluster that commits at every position unless a snapshot is given. */
final class Probes {
  static final HostPort A = new HostPort("a", 5432);
  static final HostPort B = new HostPort("b", 5432);
  static final HostPort C = new HostPort("c", 5432);
  static final BackendConfig PRIMARY = config("backend_target: primary");
  static final BackendConfig STANDBY = config("backend_target: standby");
  static final long HOUR = TimeUnit.HOURS.toNanos(1);

  private Probes() {}

  static Primary primary(long timeline, long position) {
    return primary(new Wal("x", timeline, 0, position), upTo(position));
  }

  static Primary primary(Wal wal, Snapshot snapshot) {
    return new Primary("p" + wal.timeline(), snapshot, wal);
  }

  /** One that is streaming, and whose last commit is an hour old. */
  static Standby standby(long timeline, long position) {
    return standby(new Wal("x", timeline, position, position), upTo(position), 1);
  }

  static Standby standby(Wal wal, Snapshot snapshot, int receiver) {
    return new Standby("s", snapshot, wal, receiver, HOUR, null);
  }

  /** One with no WAL receiver. */
  static Standby detached(long timeline, long position) {
    return standby(new Wal("x", timeline, position, position), upTo(position), 0);
  }

  static Snapshot upTo(long transaction) {
    return new Snapshot(transaction, transaction, 0);
  }

  static BackendConfig config(String settings) {
    return ConfigLoader.parse("{backend: [a, b], " + settings + "}").pool("db", "user").backend();
  }
}
