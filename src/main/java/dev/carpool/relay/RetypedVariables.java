package dev.carpool.relay;

import dev.carpool.backend.CompiledTypes;
import dev.carpool.backend.Sql;
import dev.carpool.catalog.Reach;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.SqlState;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.sql.Use;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Fails a statement before it runs a routine that another client compiled, if its own client's DDL
 * has changed the type of a variable. {@link VariableTypes} could tell only after the commit.
 * Belongs to the client's event loop.
 */
final class RetypedVariables {
  /** The fact "fixed" of facts.sql, for a condition on the column and a type's name. */
  private static final String TYPES =
      Sql.qualified(
          """
          SELECT @encode(@convert_to(@string_agg(@concat(@hashtext(t.type), ' ', s.nspname), @chr(10)), @getdatabaseencoding()), 'hex')
          FROM @pg_namespace s, (
            SELECT typnamespace, CASE WHEN typrelid = 0::@oid THEN oid::@text ELSE (
              SELECT @string_agg(@concat_ws(' ', atttypid, atttypmod, attcollation), ' ' ORDER BY attnum) FROM @pg_attribute
              WHERE attrelid = typrelid AND attnum > 0::@int2 AND %s) END
            FROM @pg_type WHERE typname = %s::@name AND oid > 16383::@oid) t (namespace, type)
          WHERE s.oid = t.namespace AND t.type IS NOT NULL"""
              .replaceAll(" ([=>]) ", " OPERATOR(@$1) "));

  private final Pipeline pipeline;
  private final Session session;
  private final PoolGroup group;

  /** The types found unchanged since the client's last ALTER or DROP, or null if there was none. */
  private @Nullable Set<String> unchanged;

  RetypedVariables(Pipeline pipeline, Session session, PoolGroup group) {
    this.pipeline = pipeline;
    this.session = session;
    this.group = group;
  }

  /** A client that is not pinned has been given a connection that suits it. */
  void transactionBegins() {
    unchanged = session.pins.isEmpty() ? null : unchanged;
  }

  void sent(Analysis analysis) {
    int both = Effects.DDL | Effects.OPAQUE;
    if ((analysis.effects() & both) == both) {
      unchanged = new HashSet<>(0);
    }
  }

  /** Asks for the present types of a statement's variables, and says whether there were any. */
  boolean sendFor(Analysis analysis) {
    Set<String> known = unchanged;
    CompiledTypes types = pipeline.server().state.traits.types;
    Reach reach =
        known == null
                || !types.hasStrangersFor(session)
                || session.isSessionMode()
                || analysis.onlyDefines()
                || pipeline.server().status() == ServerMessage.FAILED_TRANSACTION
            ? null
            : group.catalog.lastKnown(analysis);
    if (known == null || reach == null) {
      return false;
    }
    boolean sent = false;
    for (String name : reach.fixedTypes().keySet()) {
      if (types.hasFixed(name) && Use.isAscii(name) && !known.contains(name)) {
        sent = true;
        pipeline
            .server()
            .statements
            .runOnce(
                question(name),
                pipeline.helper(
                    row -> {
                      if (row[0] != null
                          && types.contradicts(
                              Map.of(name, Sql.fromHex(row[0])), reach.paths(), session)) {
                        refuse();
                      } else {
                        known.add(name);
                      }
                    },
                    notice -> {}));
      }
    }
    return sent;
  }

  private static String question(String name) {
    int end = name.indexOf(Use.COLUMN);
    String column =
        end < 0
            ? "false"
            : end == name.length() - 1
                ? "true"
                : "attname OPERATOR(pg_catalog.=) "
                    + Sql.text(name.substring(end + 1))
                    + "::pg_catalog.name";
    return TYPES.formatted(column, Sql.text(name.substring(1, end < 0 ? name.length() : end)));
  }

  private void refuse() {
    group.migrations.refused(session, group.loop.now());
    pipeline.refuse(
        PgError.error(
                SqlState.FEATURE_NOT_SUPPORTED,
                "cannot run a routine that another client compiled before this session changed a variable's type")
            .withHint("Connect again and retry."));
  }
}
