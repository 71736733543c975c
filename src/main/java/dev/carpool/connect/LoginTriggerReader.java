package dev.carpool.connect;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.Sql;
import dev.carpool.session.LoginTrigger;
import dev.carpool.session.Parameters;
import dev.carpool.sql.Analyzer;
import dev.carpool.sql.Effects;
import io.vertx.core.Future;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/**
 * Finds what login event triggers have left on a new connection. They run once for a backend, so
 * their settings are taken off it and given to each client. Used once, on the connection's loop.
 */
final class LoginTriggerReader {
  private static final String TRIGGERS =
      "SELECT prosrc FROM pg_event_trigger, pg_proc p WHERE evtevent = 'login' AND evtenabled <> 'D' AND p.oid = evtfoid";

  /**
   * PostgreSQL cannot list custom settings, so every dotted word in a routine that sets any is
   * tried.
   */
  private static final String CUSTOM_NAMES =
      """
      SELECT DISTINCT lower(word[1]) FROM pg_proc, regexp_matches(prosrc, '[A-Za-z_][A-Za-z0-9_]*(?:[.][A-Za-z0-9_$]+)+', 'g') word
      WHERE oid >= 16384 AND prosrc ~* 'set' AND current_setting(word[1], true) IS NOT NULL LIMIT 1000
      """;

  private static final String VALUES =
      "SELECT name, %s FROM pg_catalog.unnest($1::pg_catalog.text[]) name"
          .formatted(Sql.hex("pg_catalog.current_setting(name)"));

  private static final String OTHER_STATE =
      """
      SELECT WHERE pg_my_temp_schema() <> 0 OR EXISTS (SELECT FROM pg_cursor() WHERE is_holdable)
        OR EXISTS (SELECT FROM pg_listening_channels()) OR EXISTS (SELECT FROM pg_prepared_statement() WHERE from_sql)
        OR EXISTS (SELECT FROM pg_lock_status() WHERE locktype = 'advisory' AND pid = pg_backend_pid())
      """;

  /** What would give each session values of its own. */
  private static final Pattern VARYING =
      Pattern.compile(
          "(?i)random|uuid|nextval|returning|pg_backend_pid|inet_client|application_name|timestamp|\\bnow\\b");

  private final ServerConnection server;
  private final List<String[]> atLogin;
  private final List<String[]> bodies;
  private LoginTrigger found = LoginTrigger.NONE;

  /** Adds a question to a shielded query. {@code atLogin} has name, value, context and source. */
  LoginTriggerReader(ServerConnection server, InternalQuery query, List<String[]> atLogin) {
    this.server = server;
    this.atLogin = atLogin;
    bodies = isReadable() ? query.query(TRIGGERS) : List.of();
  }

  LoginTrigger found() {
    return found;
  }

  /** Once that query has succeeded, gives the settings that a session has without the triggers. */
  Future<List<String[]>> undo(String settingsSql) {
    if (bodies.isEmpty() && atLogin.stream().noneMatch(LoginTriggerReader::isSet)) {
      return Future.succeededFuture(atLogin);
    }
    InternalQuery query = new InternalQuery(server).shield();
    List<String[]> names = isReadable() ? query.query(CUSTOM_NAMES) : List.of();
    List<String[]> state = query.query(OTHER_STATE);
    return query
        .send()
        .compose(
            done -> {
              boolean sets =
                  !names.isEmpty() || atLogin.stream().anyMatch(LoginTriggerReader::isSet);
              if (!state.isEmpty()
                  || bodies.stream().anyMatch(body -> cannotBeCopied(body[0], sets))) {
                found = new LoginTrigger(Map.of(), true);
                return Future.succeededFuture(atLogin);
              }
              return reset(
                  names.stream().map(row -> row[0]).collect(Collectors.joining(",", "{", "}")),
                  settingsSql);
            });
  }

  private Future<List<String[]>> reset(String customNames, String settingsSql) {
    InternalQuery query = new InternalQuery(server);
    List<String[]> custom = query.query(VALUES, customNames);
    query.once("RESET SESSION AUTHORIZATION").once("RESET ROLE").once("RESET ALL");
    List<String[]> customAfter = query.query(VALUES, customNames);
    List<String[]> after = query.query(settingsSql);
    return query
        .send()
        .map(
            done -> {
              Map<String, String> settings = new TreeMap<>();
              for (int i = 0; i < custom.size(); i++) {
                String value = Sql.fromHex(custom.get(i)[1]);
                if (value.isEmpty() || !custom.get(i)[1].equals(customAfter.get(i)[1])) {
                  settings.put(custom.get(i)[0], value.isEmpty() ? Parameters.UNSET : value);
                }
              }
              for (String[] row : atLogin) {
                if (isSet(row)
                    || after.stream()
                        .anyMatch(now -> now[0].equals(row[0]) && !now[1].equals(row[1]))) {
                  settings.put(row[0].toLowerCase(Locale.ROOT), Sql.fromHex(row[1]));
                }
              }
              settings.keySet().forEach(server.state.traits::define);
              found = new LoginTrigger(settings, false);
              return after;
            });
  }

  private boolean isReadable() {
    return server.access().has("pg_event_trigger") && server.access().has("pg_proc");
  }

  private static boolean isSet(String[] setting) {
    return setting[3].equals("session");
  }

  private static boolean cannotBeCopied(String body, boolean sets) {
    return (Analyzer.routine("plpgsql", body, false).effects() & Effects.UNVERIFIABLE) != 0
        || (sets && VARYING.matcher(body).find());
  }
}
