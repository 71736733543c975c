package dev.carpool.connect;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import io.vertx.core.Future;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Which role and database one pool's two names stand for. A name can pass to another role or
 * database, while a backend keeps the ones that it logged in with. Belongs to the pool's event
 * loop.
 */
final class Identities {
  /** These read no catalog. Each list has a second form, for a server that refuses the first. */
  private static final List<String> OIDS =
      List.of(
          "SELECT usesysid, datid FROM pg_catalog.pg_stat_get_activity(pg_catalog.pg_backend_pid())",
          "SELECT pg_catalog.to_regrole(pg_catalog.quote_ident(session_user))::pg_catalog.oid, NULL");

  private static final List<String> CLUSTER =
      List.of("SELECT system_identifier FROM pg_catalog.pg_control_system()", "SELECT ''");

  private static final int MAX_CLUSTERS = 16;

  /** OIDs mean something only within one cluster, which includes its standbys. */
  record Identity(String cluster, String role, @Nullable String database) {
    boolean isSameAs(Identity other) {
      return role.equals(other.role)
          && (database == null || other.database == null || database.equals(other.database));
    }
  }

  private final Map<String, Identity> byCluster = new HashMap<>(2);

  /** Kept so that the server logs each refusal once. */
  private final Set<String> refused = new HashSet<>(0);

  private int replacements;
  private long replacedAt;

  /** The error for a client whose role or database no longer has the name that it asked for. */
  static PgError replaced() {
    return PgError.fatal(
        SqlState.ADMIN_SHUTDOWN,
        "terminating connection because another role or database has taken the name of this one");
  }

  /** Asks a connection, in one round trip that others may share. */
  Future<Identity> read(ServerConnection server) {
    Future<String[]> cluster = ask(server, CLUSTER);
    return ask(server, OIDS)
        .compose(oids -> cluster.map(id -> new Identity(id[0], String.valueOf(oids[0]), oids[1])));
  }

  /**
   * Takes on what a login found, and says whether that replaces what the pool had. Throws if the
   * login may be older than a replacement that is known.
   */
  boolean isReplacedBy(Identity found, long loginBegan, long now) {
    Identity known = byCluster.get(found.cluster);
    boolean other = known != null && !known.isSameAs(found);
    if (other) {
      if (replacements > 0 && loginBegan - replacedAt < 0) {
        throw replaced();
      }
      replacements++;
      replacedAt = now;
    } else if (known == null && byCluster.size() >= MAX_CLUSTERS) {
      byCluster.clear();
    }
    byCluster.put(found.cluster, found);
    return other;
  }

  int replacements() {
    return replacements;
  }

  /** Passes on an outcome, unless there is a replacement between now and then. */
  <T> Future<T> unlessReplaced(Future<T> step) {
    int before = replacements;
    return step.compose(
        value ->
            replacements == before
                ? Future.succeededFuture(value)
                : Future.failedFuture(replaced()));
  }

  /**
   * Records that the settings lead to other servers, which cannot be told apart if they hide their
   * ids.
   */
  void moved() {
    byCluster.remove("");
    refused.clear();
  }

  private Future<String[]> ask(ServerConnection server, List<String> forms) {
    boolean first = !refused.contains(forms.get(0));
    InternalQuery query = new InternalQuery(server);
    List<String[]> rows = query.query(forms.get(first ? 0 : 1));
    return query
        .send()
        .map(done -> rows.get(0))
        .recover(
            failure -> {
              if (!first || Outage.isTemporary(PgError.from(failure))) {
                return Future.failedFuture(failure);
              }
              refused.add(forms.get(0));
              return ask(server, forms);
            });
  }
}
