package dev.carpool.relay;

import dev.carpool.backend.Sql;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.SqlState;
import dev.carpool.session.Description;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.Session;
import dev.carpool.sql.Effects;
import dev.carpool.tracking.TransactionEffects;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.TreeMap;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Makes a statement that is parsed again mean what it meant to its client: the same literals, and
 * the same result columns or PostgreSQL's own error. Belongs to the client's event loop.
 */
final class Reparse {

  private final Pipeline pipeline;
  private final Session session;
  private final TransactionEffects effects;

  Reparse(Pipeline pipeline, Session session, TransactionEffects effects) {
    this.pipeline = pipeline;
    this.session = session;
    this.effects = effects;
  }

  /** Whether the settings in force may not be those that the session has on record. */
  boolean isContextInDoubt() {
    return effects.shows(Effects.SETS_PARSE);
  }

  boolean mayReadDifferently(PreparedStatement statement) {
    return statement.readsDifferentlyUnder(session.parseContext())
        || (isContextInDoubt() && statement.isPlanned());
  }

  /**
   * Sends a helper that brings back the settings of the statement's first Parse, and returns what
   * ends that once the new Parse has been sent.
   */
  Runnable enterContextOf(PreparedStatement statement) {
    if (!mayReadDifferently(statement)) {
      return () -> {};
    }
    Map<String, String> enter = new LinkedHashMap<>();
    Map<String, String> leave = new LinkedHashMap<>();
    Map<String, String> current = session.parseContext().literals();
    statement
        .context()
        .literals()
        .forEach(
            (name, value) -> {
              if (isContextInDoubt() || !value.equals(current.get(name))) {
                String saved = "carpool.saved_" + name;
                enter.put(saved, read(name));
                enter.put(name, Sql.text(value));
                leave.put(name, read(saved));
              }
            });
    setLocal(enter);
    return () -> setLocal(leave);
  }

  /**
   * Sends a helper that compares a new Parse's columns with the statement's. If they differ, the
   * present message fails. {@code verdict} hears whether they are known to be the same.
   */
  void verify(byte[] name, PreparedStatement statement, Consumer<Boolean> verdict) {
    verify(name, statement, this::refuseColumns, verdict);
  }

  /** The same, with something else to do if they differ. */
  void verify(
      byte[] name, PreparedStatement statement, Runnable onChanged, Consumer<Boolean> verdict) {
    Description description = new Description(pipeline.helper());
    Reply reply =
        description.then(
            outcome -> {
              boolean ran = outcome == Reply.Outcome.COMPLETED;
              boolean same = ran && (!statement.hasColumns() || description.confirms(statement));
              if (ran && !same) {
                onChanged.run();
              }
              verdict.accept(same);
            });
    pipeline.server().target(ClientMessage.DESCRIBE, name, reply, null);
  }

  void refuseColumns() {
    pipeline.refuse(resultTypeChanged());
  }

  /** Sends a helper that asks for the settings in force. The map is filled when it has run. */
  Map<String, String> captureLiterals() {
    List<String> names = List.copyOf(session.parseContext().literals().keySet());
    StringJoiner sql = new StringJoiner(", ", "SELECT ", "");
    names.forEach(name -> sql.add(Sql.hex(read(name))));
    Map<String, String> values = new TreeMap<>(session.parseContext().literals());
    Consumer<@Nullable String[]> read =
        row -> {
          for (int i = 0; i < row.length; i++) {
            values.put(names.get(i), Sql.fromHex(String.valueOf(row[i])));
          }
        };
    pipeline.ask(sql.toString(), read);
    return values;
  }

  private static String read(String name) {
    return "pg_catalog.current_setting('" + name + "')";
  }

  /** Sends a helper that gives settings the values of expressions, in order. */
  private void setLocal(Map<String, String> values) {
    boolean calls = pipeline.server().access().hasSetConfig();
    StringJoiner sql =
        calls
            ? new StringJoiner(", ", "SELECT ", "")
            : new StringJoiner("", "DO $$BEGIN ", "END$$");
    String form =
        calls
            ? "pg_catalog.set_config('%s', %s, true) IS NULL"
            : "EXECUTE pg_catalog.format('SET LOCAL %s TO %%L', %s);";
    values.forEach((name, expression) -> sql.add(form.formatted(name, expression)));
    pipeline.run(sql.toString());
  }

  /** Drivers know this error by its routine, and prepare the statement again. */
  static PgError resultTypeChanged() {
    return PgError.error(SqlState.FEATURE_NOT_SUPPORTED, "cached plan must not change result type")
        .with('R', "RevalidateCachedQuery");
  }
}
