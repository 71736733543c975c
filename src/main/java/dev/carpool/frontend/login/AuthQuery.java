package dev.carpool.frontend.login;


import dev.carpool.auth.AuthFile;
import dev.carpool.auth.StoredPassword;
import dev.carpool.config.Config;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import io.vertx.core.Context;
import io.vertx.core.Future;
import java.util.Optional;

/** Looks passwords up in PostgreSQL. Owned by one event loop. */
final class AuthQuery {
  AuthQuery(Context context) {}

  Future<Optional<StoredPassword>> find(
      Config config, AuthFile file, String database, String user) {
    throw PgError.fatal(SqlState.FEATURE_NOT_SUPPORTED, "auth_query is not supported yet");
  }

  Optional<StoredPassword> typical() {
    return Optional.empty();
  }
}
