package dev.carpool.connect;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.LoadedLibraries;
import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.Sql;
import dev.carpool.session.CatalogAccess;
import dev.carpool.session.Parameters;
import dev.carpool.session.SessionDefaults;
import io.vertx.core.Future;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;

/** Asks a connection that has just logged in what a session starts with. */
final class SessionDefaultsReader {
  private static final Set<String> ROLE_SOURCES =
      Set.of("global", "database", "user", "database user");

  /** Any role that a client takes must be able to call set_config, and to check for DDL. */
  private static final String DENIED =
      """
      SELECT name FROM pg_catalog.unnest(ARRAY['pg_aggregate', 'pg_amproc', 'pg_attrdef', 'pg_attribute', 'pg_cast',
        'pg_class', 'pg_constraint', 'pg_database', 'pg_db_role_setting', 'pg_depend', 'pg_event_trigger', 'pg_index',
        'pg_inherits', 'pg_language', 'pg_operator', 'pg_partitioned_table', 'pg_policy', 'pg_proc', 'pg_rewrite',
        'pg_sequence', 'pg_trigger', 'pg_type']) name
      WHERE NOT pg_catalog.has_table_privilege(pg_catalog.concat('pg_catalog.', name), 'SELECT')
      UNION ALL
      SELECT 'set_config' WHERE NOT pg_catalog.has_function_privilege('public', 2078::pg_catalog.oid, 'EXECUTE')
      UNION ALL
      SELECT 'ddl_check' FROM pg_catalog.unnest(ARRAY['pg_relation_is_updatable(regclass, bool)',
        'pg_stat_get_xact_numscans(oid)', 'pg_filenode_relation(oid, oid)', 'to_regproc(text)',
        'current_setting(text)']) name
      WHERE NOT pg_catalog.has_function_privilege('public', pg_catalog.concat('pg_catalog.', name), 'EXECUTE')
      """;

  /**
   * The transaction_* characteristics do not outlive a transaction. The function is the one behind
   * pg_settings, which a server may hide.
   */
  private static final String SETTINGS =
      """
      SELECT name, %s, context, source FROM pg_catalog.pg_show_all_settings()
      WHERE context OPERATOR(pg_catalog.=) ANY ('{user,superuser}')
        AND name OPERATOR(pg_catalog.<>)
            ALL ('{transaction_isolation,transaction_read_only,transaction_deferrable}')
      UNION ALL
      SELECT name, %<s, 'user', '' FROM pg_catalog.unnest(ARRAY['role', 'session_authorization']) name
      """
          .formatted(Sql.hex("pg_catalog.current_setting(name)"));

  private static final String START =
      "SELECT "
          + LoadedLibraries.CAN_LIST
          + ", pg_catalog.txid_snapshot_xmin(pg_catalog.txid_current_snapshot())";

  /** Only this shows custom settings. In rising order of precedence. */
  private static final String ROLE_DEFAULTS =
      """
      SELECT %s FROM pg_catalog.pg_db_role_setting, unnest(setconfig) entry
      WHERE setdatabase IN (0, (SELECT oid FROM pg_catalog.pg_database
                                WHERE datname = current_database()))
        AND setrole IN (0, to_regrole(quote_ident(session_user))::oid)
      ORDER BY setrole <> 0, setdatabase <> 0
      """
          .formatted(Sql.hex("entry"));

  private SessionDefaultsReader() {}

  /**
   * Leaves the connection without the settings that a login trigger gave it, if they can be copied.
   */
  static Future<SessionDefaults> read(ServerConnection server) {
    Parameters reported = server.reported();
    InternalQuery query = new InternalQuery(server);
    List<String[]> denied = query.query(DENIED);
    List<String[]> atLogin = query.query(SETTINGS);
    List<String[]> start = query.query(START);
    return query
        .send()
        .compose(
            done -> {
              server.access(
                  new CatalogAccess(
                      denied.stream().map(row -> row[0]).collect(Collectors.toUnmodifiableSet())));
              server.state.traits.openedAt(Long.parseLong(start.get(0)[1]));
              return readRoleDefaults(server, atLogin, reported, "t".equals(start.get(0)[0]));
            });
  }

  static boolean showsRoleSettings(CatalogAccess access) {
    return access.has("pg_db_role_setting") && access.has("pg_database");
  }

  /** What ALTER ROLE and ALTER DATABASE have set, in a form that serves only to be compared. */
  static Future<List<String>> roleSettings(ServerConnection server) {
    InternalQuery query = new InternalQuery(server).shield();
    List<String[]> rows = query.query(ROLE_DEFAULTS);
    return query.send().map(done -> rows.stream().map(row -> row[0]).toList());
  }

  private static Future<SessionDefaults> readRoleDefaults(
      ServerConnection server,
      List<String[]> atLogin,
      Parameters reported,
      boolean listsLibraries) {
    CatalogAccess access = server.access();
    InternalQuery query = new InternalQuery(server).shield();
    List<String[]> roleRows = showsRoleSettings(access) ? query.query(ROLE_DEFAULTS) : List.of();
    Runnable noteLibraries = LoadedLibraries.noteStart(server, query, atLogin, listsLibraries);
    LoginTriggerReader trigger = new LoginTriggerReader(server, query, atLogin);
    return query
        .send()
        .onSuccess(done -> noteLibraries.run())
        .compose(done -> trigger.undo(SETTINGS))
        .map(settings -> defaults(settings, roleRows, reported).with(trigger.found(), access));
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
      if (ROLE_SOURCES.contains(row[3])) {
        roleDefaults.add(name);
      }
      if (!superuser && row[2].equals("superuser")) {
        privileged.add(name);
      }
    }
    roleDefaults.retainAll(values.keySet());
    return new SessionDefaults(values, roleDefaults, privileged, reported);
  }
}
