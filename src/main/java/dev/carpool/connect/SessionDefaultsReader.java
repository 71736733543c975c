package dev.carpool.connect;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.Sql;
import dev.carpool.session.Parameters;
import dev.carpool.session.SessionDefaults;
import io.vertx.core.Future;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;

/** Asks a connection that has just logged in what a session starts with. */
final class SessionDefaultsReader {
  /** The transaction_* characteristics do not outlive a transaction. */
  private static final String SETTINGS =
      """
      SELECT name, %s, context FROM pg_catalog.pg_settings
      WHERE context OPERATOR(pg_catalog.=) ANY ('{user,superuser}')
        AND name OPERATOR(pg_catalog.<>)
            ALL ('{transaction_isolation,transaction_read_only,transaction_deferrable}')
      UNION ALL
      SELECT name, %<s, 'user' FROM pg_catalog.unnest(ARRAY['role', 'session_authorization']) name
      """
          .formatted(Sql.hex("pg_catalog.current_setting(name)"));

  /** In rising order of precedence. */
  private static final String ROLE_DEFAULTS =
      """
      SELECT %s FROM pg_catalog.pg_db_role_setting, unnest(setconfig) entry
      WHERE setdatabase IN (0, (SELECT oid FROM pg_catalog.pg_database
                                WHERE datname = current_database()))
        AND setrole IN (0, (SELECT oid FROM pg_catalog.pg_roles WHERE rolname = session_user))
      ORDER BY setrole <> 0, setdatabase <> 0
      """
          .formatted(Sql.hex("entry"));

  private SessionDefaultsReader() {}

  static Future<SessionDefaults> read(ServerConnection server) {
    Parameters reported = server.reported();
    InternalQuery query = new InternalQuery(server);
    List<String[]> settings = query.query(SETTINGS);
    List<String[]> limit = query.query("SELECT pg_catalog.current_setting('max_connections')");
    List<String[]> roleRows = query.shield().query(ROLE_DEFAULTS);
    return query
        .send()
        .onSuccess(done -> server.maxConnections(Integer.parseInt(limit.get(0)[0])))
        .map(done -> defaults(settings, roleRows, reported));
  }

  private static SessionDefaults defaults(
      List<String[]> settings, List<String[]> roleRows, Parameters reported) {
    Map<String, String> values = new HashMap<>();
    Set<String> roleDefaults = new HashSet<>();
    for (String[] row : roleRows) {
      String entry = Sql.fromHex(row[0]);
      String name = entry.substring(0, entry.indexOf('=')).toLowerCase(Locale.ROOT);
      roleDefaults.add(name);
      if (name.indexOf('.') > 0) {
        values.put(name, entry.substring(entry.indexOf('=') + 1));
      }
    }
    boolean superuser = "on".equals(reported.get("is_superuser"));
    Set<String> privileged = new HashSet<>();
    for (String[] row : settings) {
      // A thousand pools hold the same few hundred strings.
      String name = row[0].toLowerCase(Locale.ROOT).intern();
      values.put(name, Sql.fromHex(row[1]).intern());
      if (!superuser && row[2].equals("superuser")) {
        privileged.add(name);
      }
    }
    roleDefaults.retainAll(values.keySet());
    return new SessionDefaults(values, roleDefaults, privileged, reported);
  }
}
