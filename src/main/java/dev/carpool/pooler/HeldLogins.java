package dev.carpool.pooler;

import dev.carpool.admin.snapshot.LoginSnapshot;
import dev.carpool.config.Config;
import dev.carpool.config.Settings;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.util.ArrayList;
import java.util.List;

/**
 * Logins to paused databases. Checking one would open a connection, so it waits for RESUME. Belongs
 * to one pooler's event loop.
 */
final class HeldLogins {
  private record Held(String database, long since, Promise<Void> turn) {}

  private final List<Held> held = new ArrayList<>();

  Future<Void> hold(String database, Config config) {
    // They count as logins in progress, and must leave room for the operator who will RESUME.
    if (held.size() >= config.get(Settings.MAX_LOGINS_IN_PROGRESS) / 2) {
      return Future.failedFuture(paused(database));
    }
    Promise<Void> turn = Promise.promise();
    held.add(new Held(database, System.nanoTime(), turn));
    return turn.future();
  }

  /** Lets those go on whose pause has ended, and drops those past {@code login_timeout}. */
  void review(Pauses pauses, Config config) {
    long oldest = System.nanoTime() - config.get(Settings.LOGIN_TIMEOUT).toNanos();
    for (Held login : List.copyOf(held)) {
      if (!pauses.covers(login.database)) {
        login.turn.complete();
      } else if (login.since - oldest < 0) {
        login.turn.fail(paused(login.database));
      }
    }
    held.removeIf(login -> login.turn.future().isComplete());
  }

  List<LoginSnapshot.Held> snapshot() {
    long now = System.nanoTime();
    return held.stream()
        .map(login -> new LoginSnapshot.Held(login.database, now - login.since))
        .toList();
  }

  private static PgError paused(String database) {
    return PgError.fatal(SqlState.CANNOT_CONNECT_NOW, "database \"" + database + "\" is paused");
  }
}
