package dev.carpool.tracking;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.LoadedLibraries;
import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.ServerStatements;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.NameTable;
import dev.carpool.session.Pin;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import io.vertx.core.Future;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Asks PostgreSQL, in one round trip, what a transaction really left, and records it in the
 * session. It asks only about what its effects make possible. Used once, on the client's loop.
 */
final class SessionProbe {

  private static final String TEMP_OBJECTS =
      """
      SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass
      AND refobjid = pg_my_temp_schema() LIMIT 1
      """;
  private static final String TEMP_SCHEMA = "SELECT WHERE pg_my_temp_schema() <> 0";

  // These ask the functions behind the system views, since a server may hide the views.
  private static final String HELD_CURSORS = "SELECT FROM pg_cursor() WHERE is_holdable LIMIT 1";
  private static final String ADVISORY_LOCKS =
      "SELECT FROM pg_lock_status() WHERE locktype = 'advisory' AND pid = pg_backend_pid() LIMIT 1";
  private static final String STATEMENTS = "SELECT name FROM pg_prepared_statement()";
  private static final String CHANNELS = "SELECT pg_listening_channels()";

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

  Future<Void> run(boolean listens, SequenceCapture sequences, List<Analysis> texts) {
    // Settings come first, since the shield changes some.
    SettingsProbe settings = new SettingsProbe(group, session, server, left);
    boolean asked = settings.ask(query);
    boolean mayDrop = left.has(~TransactionEffects.STATELESS | Effects.UNKNOWN);
    askPin(
        Pin.TEMP_OBJECTS,
        Effects.TEMP | Effects.DDL,
        mayDrop,
        server.access().has("pg_depend") ? TEMP_OBJECTS : TEMP_SCHEMA);
    askPin(Pin.HELD_CURSOR, Effects.CURSOR, true, HELD_CURSORS);
    askPin(Pin.ADVISORY_LOCK, Effects.ADVISORY, false, ADVISORY_LOCKS);
    if (listens || left.has(Effects.LISTEN | Effects.OPAQUE)) {
      ask(CHANNELS, rows -> channels = firstColumn(rows));
    }
    Supplier<Future<?>> libraries = askLibraries();
    sequences.forgetIfInDoubt(left);
    if (sequences.mustAsk(server, left.effects())) {
      shield();
      conclusions.add(sequences.ask(query, server, left));
    }
    // Last, so that the list has the statements that this probe prepares.
    if (left.has(Effects.PREPARES | Effects.OPAQUE)
        || session.pins.contains(Pin.PREPARED_STATEMENT)) {
      ask(STATEMENTS, rows -> compareStatements(firstColumn(rows)));
    }
    if (conclusions.isEmpty() && !asked) {
      return settings.conclude();
    }
    group.stats.count(StateCapture.PROBES);
    group.statements.probed(texts);
    return query
        .send()
        .compose(
            done -> {
              conclusions.forEach(Runnable::run);
              return settings.conclude();
            })
        .compose(done -> libraries.get().mapEmpty());
  }

  private Supplier<Future<?>> askLibraries() {
    if (!left.has(Effects.OPAQUE) || session.pins.contains(Pin.LOADED_LIBRARY)) {
      return Future::succeededFuture;
    }
    shield();
    Supplier<Future<Boolean>> loaded = LoadedLibraries.ask(server, query);
    return () -> loaded.get().onSuccess(found -> group.pin(session, Pin.LOADED_LIBRARY, found));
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

  private static Set<String> firstColumn(List<String[]> rows) {
    return rows.stream().map(row -> row[0]).collect(Collectors.toCollection(LinkedHashSet::new));
  }
}
