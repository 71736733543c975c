package dev.carpool.relay;

import dev.carpool.backend.CompiledTypes;
import dev.carpool.backend.Sql;
import dev.carpool.catalog.Reach;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.SqlState;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Premises;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Analyzer;
import dev.carpool.sql.Effects;
import dev.carpool.sql.SettingUses;
import dev.carpool.sql.Use;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Keeps a transaction from the routines that another client compiled, once its search path, its
 * role or DDL would give their variables other types. Its connection suited it when it began. A
 * statement that is known to meet them fails before it runs, and for any other that is a premise.
 * Belongs to the client's event loop.
 */
final class VariableTypes {
  private static final String BREACH =
      "may have run a routine that another client compiled with other types";
  private static final Premises.Kind MAY_MEET = new Premises.Kind(BREACH, true);
  private static final Premises.Kind MEETS_NONE = new Premises.Kind(BREACH, false);
  private static final Premises.Kind KEEPS_AWAY =
      new Premises.Kind(
          "may have run a routine that another client compiled under another search_path", true);
  private static final int MAX_UNJUDGED = 256;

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

  /** The transaction's statements that had no verdict, and so may have changed the path. */
  private final Set<Analysis> unjudged = new HashSet<>(0);

  /** The types found unchanged since the client's last ALTER or DROP, or null if there was none. */
  private @Nullable Set<String> unchanged;

  /** The transaction may have changed its search path. */
  private boolean moved;

  VariableTypes(Pipeline pipeline, Session session, PoolGroup group) {
    this.pipeline = pipeline;
    this.session = session;
    this.group = group;
  }

  void transactionBegins() {
    unchanged = session.pins.isEmpty() ? null : unchanged;
    unjudged.clear();
    moved = false;
  }

  void admit(Analysis analysis) {
    if (types().bindsPathOf(session) && meetsOtherPath(analysis, moved)) {
      refuse("under another search_path", "Repeat the transaction.");
    }
  }

  /** After the client's own DDL, asks for the types of a statement's variables, if it has any. */
  boolean sendFor(Analysis analysis) {
    Set<String> known = unchanged;
    CompiledTypes types = types();
    if (known == null
        || !types.hasStrangersFor(session)
        || session.isSessionMode()
        || analysis.onlyDefines()
        || pipeline.server().status() == ServerMessage.FAILED_TRANSACTION) {
      return false;
    }
    Reach reach = group.catalog.lastKnown(analysis);
    if (reach == null) {
      return false;
    }
    boolean sent = false;
    for (String name : reach.fixedTypes().keySet()) {
      if (types.hasFixed(name)
          && Use.isAscii(name)
          && !name.equals(Use.FIXED.of("*", true))
          && !known.contains(name)) {
        sent = true;
        Consumer<@Nullable String[]> compare =
            row -> {
              if (row[0] != null
                  && types.contradicts(Map.of(name, Sql.fromHex(row[0])), reach.paths(), session)) {
                group.migrations.refused(session, group.loop.now());
                refuse("before this session changed a variable's type", "Connect again and retry.");
              } else {
                known.add(name);
              }
            };
        pipeline.ask(question(name), compare);
      }
    }
    return sent;
  }

  void sent(Analysis analysis, SettingUses bound) {
    unchanged = Effects.mayChangeTypes(analysis.effects()) ? new HashSet<>(0) : unchanged;
    CompiledTypes types = types();
    boolean bindsPath = types.bindsPathOf(session);
    if ((!bindsPath && !types.hasStrangersFor(session)) || session.isSessionMode()) {
      return;
    }
    Reach expected = group.catalog.lastKnown(analysis);
    if (bindsPath) {
      moved |= bound.mayChangePath() || moves(analysis) || unjudged.size() >= MAX_UNJUDGED;
      if (expected == null && !moved) {
        unjudged.add(analysis);
      }
    }
    if (analysis.names().isEmpty() && (analysis.effects() & Effects.OPAQUE) == 0) {
      return;
    }
    if (moved) {
      session.premises.require(analysis, KEEPS_AWAY, text -> !meetsOtherPath(text, true));
    }
    boolean doubtful =
        expected == null
            || !unjudged.isEmpty()
            || !expected.fixedTypes().isEmpty()
            || mayCallAnything(analysis, expected);
    session.premises.require(
        analysis,
        doubtful ? MAY_MEET : MEETS_NONE,
        text ->
            !(bindsPath && meetsOtherPath(text, unjudged.stream().anyMatch(this::moves)))
                && !meetsOlderTypes(text, types));
  }

  /**
   * Whether a text may run such a routine after a change of path. If so, the pool's later
   * transactions are taken to do the same.
   */
  private boolean meetsOtherPath(Analysis text, boolean hasMoved) {
    Reach reach = group.catalog.lastKnown(text);
    boolean meets =
        reach != null
            && (hasMoved || reach.mayChangePath())
            && ((reach.effects() & Effects.KEEPS_TYPES) != 0
                || (reach.runsUnreadCode() && (text.isUnread() || !text.onlyDefines())));
    if (meets) {
      group.notePathChangedLate();
    }
    return meets;
  }

  private boolean moves(Analysis text) {
    Reach reach = group.catalog.lastKnown(text);
    return reach == null ? text.settings().mayChangePath() : reach.mayChangePath();
  }

  /**
   * Whether a text may run a routine that was compiled before its types changed. If so, every other
   * backend is asked before it serves anybody.
   */
  private boolean meetsOlderTypes(Analysis text, CompiledTypes types) {
    if (!types.hasStrangersFor(session)) {
      return false;
    }
    // The bare word reaches the event triggers and nothing else.
    Reach reach =
        group.catalog.lastKnown(
            text.onlyDefines() ? Analyzer.routine("sql", "COMMENT", true) : text);
    boolean meets =
        contradicts(reach, types)
            || (mayCallAnything(text, reach)
                && contradicts(group.catalog.declarations.reach(), types));
    if (meets) {
      group.catalog.changed();
    }
    return meets;
  }

  private boolean contradicts(@Nullable Reach reach, CompiledTypes types) {
    return reach != null && types.contradicts(reach.fixedTypes(), reach.paths(), session);
  }

  /** ALTER counts as code that cannot be read, and must survive its own change of a type. */
  private static boolean mayCallAnything(Analysis text, @Nullable Reach reach) {
    return text.isUnread()
        || (!text.onlyDefines()
            && (reach == null
                || (reach.effects() & (Effects.OPAQUE | Effects.DDL)) == Effects.OPAQUE));
  }

  private CompiledTypes types() {
    return pipeline.server().state.traits.types;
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

  private void refuse(String when, String hint) {
    pipeline.refuse(
        PgError.error(
                SqlState.FEATURE_NOT_SUPPORTED,
                "cannot run a routine that another client compiled " + when)
            .withHint(hint));
  }
}
