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
    StringJoiner enter = new StringJoiner(", ", "SELECT ", "");
    StringJoiner leave = new StringJoiner(", ", "SELECT ", "");
    Map<String, String> current = session.parseContext().literals();
    statement
        .context()
        .literals()
        .forEach(
            (name, value) -> {
              if (isContextInDoubt() || !value.equals(current.get(name))) {
                String saved = "carpool.saved_" + name;
                enter.add(setLocal(saved, read(name))).add(setLocal(name, Sql.text(value)));
                leave.add(setLocal(name, read(saved)));
              }
            });
    pipeline.server().statements.runOnce(enter.toString(), pipeline.helper());
    return () -> pipeline.server().statements.runOnce(leave.toString(), pipeline.helper());
  }

  /**
   * Sends a helper that compares a new Parse's columns with the statement's. If they differ, the
   * present message fails. {@code verdict} hears whether they are known to be the same.
   */
  void verify(byte[] name, PreparedStatement statement, Consumer<Boolean> verdict) {
    Description description = new Description(pipeline.helper());
    Reply reply =
        description.then(
            outcome -> {
              boolean ran = outcome == Reply.Outcome.COMPLETED;
              boolean same = ran && (!statement.hasColumns() || description.confirms(statement));
              if (ran && !same) {
                pipeline.refuse(resultTypeChanged());
              }
              verdict.accept(same);
            });
    pipeline.server().target(ClientMessage.DESCRIBE, name, reply, null);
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
    pipeline.server().statements.runOnce(sql.toString(), pipeline.helper(read, notice -> {}));
    return values;
  }

  private static String read(String name) {
    return "pg_catalog.current_setting('" + name + "')";
  }

  private static String setLocal(String name, String expression) {
    return "pg_catalog.set_config('" + name + "', " + expression + ", true) IS NULL";
  }

  /** Drivers know this error by its routine, and prepare the statement again. */
  private static PgError resultTypeChanged() {
    return PgError.error(SqlState.FEATURE_NOT_SUPPORTED, "cached plan must not change result type")
        .with('R', "RevalidateCachedQuery");
  }
}
