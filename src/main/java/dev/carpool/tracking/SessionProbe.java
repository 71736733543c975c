package dev.carpool.tracking;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.ServerStatements;
import dev.carpool.backend.Sql;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.NameTable;
import dev.carpool.session.Pin;
import dev.carpool.session.Session;
import dev.carpool.sql.Effects;
import io.vertx.core.Future;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Asks PostgreSQL, in one round trip, what a transaction really left, and records it in the
 * session. It asks only about what its effects make possible. Used once, on the client's loop.
 */
final class SessionProbe {
  private static final List<String> ROLES = List.of("role", "session_authorization");
  private static final Pattern SETTING_NAME = Pattern.compile("[a-z0-9_$.]+");
  private static final Map<String, String> OLD_NAMES =
      Map.of("sort_mem", "work_mem", "vacuum_mem", "maintenance_work_mem");

  /** By name, because pg_settings is slow and omits custom settings and the role. */
  private static final String NAMED_SETTINGS =
      "SELECT name, %s FROM pg_catalog.unnest($1::pg_catalog.text[]) name"
          .formatted(Sql.hex("pg_catalog.current_setting(name, true)"));

  private static final String SESSION_SETTINGS =
      """
      SELECT pg_catalog.lower(name COLLATE pg_catalog."C"), %s FROM pg_catalog.pg_settings
      WHERE source OPERATOR(pg_catalog.=) 'session'
      """
          .formatted(Sql.hex("pg_catalog.current_setting(name)"));

  private static final String TEMP_OBJECTS =
      """
      SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass
      AND refobjid = pg_my_temp_schema() LIMIT 1
      """;
  private static final String HELD_CURSORS = "SELECT FROM pg_cursors WHERE is_holdable LIMIT 1";
  private static final String ADVISORY_LOCKS =
      "SELECT FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid() LIMIT 1";
  private static final String STATEMENTS = "SELECT name FROM pg_prepared_statements";
  private static final String CHANNELS = "SELECT pg_listening_channels()";

  /** A sequence that has not been used raises an error, which only a block can pass over. */
  private static final String SEQUENCES =
      """
      DO $$DECLARE s oid; BEGIN
        BEGIN RAISE INFO '0 %%', lastval();
        EXCEPTION WHEN SQLSTATE '55000' THEN NULL; WHEN OTHERS THEN RAISE INFO '0'; END;
        FOREACH s IN ARRAY '{%s}'::oid[] LOOP
          BEGIN RAISE INFO '%% %%', s, currval(s);
          EXCEPTION WHEN SQLSTATE '55000' THEN NULL; WHEN OTHERS THEN RAISE INFO '%%', s; END;
        END LOOP;
      END$$
      """;

  private final PoolGroup group;
  private final Session session;
  private final ServerConnection server;
  private final TransactionEffects.Summary left;
  private final InternalQuery query;
  private final List<Runnable> conclusions = new ArrayList<>();
  private boolean shielded;
  private @Nullable Set<String> channels;

  SessionProbe(
      PoolGroup group, Session session, ServerConnection server, TransactionEffects.Summary left) {
    this.group = group;
    this.session = session;
    this.server = server;
    this.left = left;
    this.query = new InternalQuery(server);
  }

  /** The channels that the connection listens on, if they were asked for. */
  @Nullable Set<String> channels() {
    return channels;
  }

  Future<Void> run(boolean listens) {
    // Settings come first, since the shield changes some.
    if (left.has(Effects.SETS | Effects.OPAQUE)) {
      askSettings();
    }
    boolean mayDrop = left.has(~TransactionEffects.STATELESS | Effects.UNKNOWN);
    askPin(Pin.TEMP_OBJECTS, Effects.TEMP | Effects.DDL, mayDrop, TEMP_OBJECTS);
    askPin(Pin.HELD_CURSOR, Effects.CURSOR, true, HELD_CURSORS);
    askPin(Pin.ADVISORY_LOCK, Effects.ADVISORY, false, ADVISORY_LOCKS);
    if (listens || left.has(Effects.LISTEN | Effects.OPAQUE)) {
      ask(CHANNELS, rows -> channels = firstColumn(rows));
    }
    if (left.has(Effects.DDL) || left.settings().stream().anyMatch(ROLES::contains)) {
      // A kept value may be of a sequence that is gone, or that may no longer be read.
      session.sequences.forget();
    }
    if (left.has(Effects.ADVANCES_SEQUENCE) && group.areSequencesRead()) {
      askSequences();
    }
    // Last, so that the list has the statements that this probe prepares.
    if (left.has(Effects.PREPARES | Effects.OPAQUE)
        || session.pins.contains(Pin.PREPARED_STATEMENT)) {
      ask(STATEMENTS, rows -> compareStatements(firstColumn(rows)));
    }
    if (conclusions.isEmpty()) {
      return Future.succeededFuture();
    }
    group.stats.count(StateCapture.PROBES);
    return query
        .send()
        .map(
            done -> {
              conclusions.forEach(Runnable::run);
              return null;
            });
  }

  private void ask(String sql, Consumer<List<String[]>> conclusion) {
    shield();
    List<String[]> rows = query.query(sql);
    conclusions.add(() -> conclusion.accept(rows));
  }

  private void shield() {
    if (!shielded) {
      shielded = true;
      query.shield();
    }
  }

  private void askPin(Pin pin, int causes, boolean mayHaveEnded, String sql) {
    if (left.has(causes | Effects.OPAQUE) || (mayHaveEnded && session.pins.contains(pin))) {
      ask(sql, rows -> group.pin(session, pin, !rows.isEmpty()));
    }
  }

  private void askSettings() {
    Set<String> suspects = new LinkedHashSet<>();
    left.settings().forEach(name -> suspects.add(OLD_NAMES.getOrDefault(name, name)));
    group.rememberCustomSettings(suspects);
    if (suspects.contains("session_authorization")) {
      suspects.add("role");
    }
    if (left.has(Effects.RESETS_ALL | Effects.OPAQUE)) {
      suspects.addAll(session.settings().asMap().keySet());
      suspects.addAll(session.startup().asMap().keySet());
    }
    Set<String> names = new LinkedHashSet<>(suspects);
    List<String[]> unnamed = List.of();
    if (left.has(Effects.OPAQUE)) {
      names.addAll(ROLES);
      names.addAll(group.customSettings());
      unnamed = query.query(SESSION_SETTINGS);
    }
    String array =
        names.stream()
            .filter(
                name -> SETTING_NAME.matcher(name).matches() && session.defaults().isSettable(name))
            .collect(Collectors.joining(",", "{", "}"));
    List<List<String[]>> answers = List.of(unnamed, query.query(NAMED_SETTINGS, array));
    conclusions.add(() -> carry(answers, suspects));
  }

  private void carry(List<List<String[]>> answers, Set<String> suspects) {
    Map<String, String> values = new LinkedHashMap<>();
    for (List<String[]> rows : answers) {
      for (String[] row : rows) {
        // An empty custom setting that this client never named is a trace of someone else's.
        boolean trace = "".equals(row[1]) && row[0].contains(".") && !suspects.contains(row[0]);
        if (row[1] != null && !trace && session.defaults().isSettable(row[0])) {
          values.put(row[0], Sql.fromHex(row[1]));
        }
      }
    }
    session.carry(values);
    server.state.settingsAre(session.settings());
    if (left.resetsUnseen()) {
      session.returnToStartup(values);
    }
    group.pin(session, Pin.PRIVILEGED_SETTING, session.holdsPrivilegedSetting());
  }

  /** A routine may have prepared statements that Carpool has no text for, or dropped some. */
  private void compareStatements(Set<String> present) {
    NameTable exposed = server.statements.exposed;
    for (String name : new HashSet<>(exposed.asMap().keySet())) {
      if (!present.remove(name) && exposed.get(name) == session.statements.get(name)) {
        exposed.set(name, null);
        session.statements.set(name, null);
      }
    }
    server.statements.keepOnly(present);
    present.removeIf(ServerStatements::isPrivate);
    group.pin(session, Pin.PREPARED_STATEMENT, !present.isEmpty());
  }

  private void askSequences() {
    Set<Long> sequences = left.sequences();
    shield();
    query.once(
        SEQUENCES.formatted(
            sequences == null
                ? ""
                : sequences.stream().map(String::valueOf).collect(Collectors.joining(","))));
    conclusions.add(
        () -> {
          if (sequences == null) {
            session.sequences.forget();
          }
          for (String info : query.infos()) {
            String[] words = info.split(" ", 2);
            if (words.length == 1) {
              session.sequences.forget(Long.parseLong(info));
            } else {
              session.sequences.keep(Long.parseLong(words[0]), Long.parseLong(words[1]));
            }
          }
        });
  }

  private static Set<String> firstColumn(List<String[]> rows) {
    return rows.stream().map(row -> row[0]).collect(Collectors.toCollection(LinkedHashSet::new));
  }
}
