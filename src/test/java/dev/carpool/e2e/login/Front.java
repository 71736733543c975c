package dev.carpool.e2e.login;

import dev.carpool.Carpool;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Http;

/** Carpool in front of a database that outlives it, as the login tests use it. */
final class Front implements AutoCloseable {
  private final EmbeddedCarpool pooler;

  /** Starts it; each setting is one or more lines of YAML. */
  Front(Database direct, String... settings) {
    pooler = EmbeddedCarpool.start(direct, settings);
  }

  Database db() {
    return pooler.front();
  }

  Database db(String listener) {
    return pooler.direct().via(pooler.carpool().port(listener));
  }

  double metric(String name, String... labels) {
    return Http.get(pooler.carpool().httpPort(), "/metrics").sum(name, labels);
  }

  double refusals(String reason) {
    return metric("carpool_logins_refused_total", "reason=\"" + reason + '"');
  }

  /** Reads the same settings' files again. */
  void reload() {
    Carpool carpool = pooler.carpool();
    carpool.reload(carpool.config()).await();
  }

  @Override
  public void close() {
    pooler.close();
  }
}
