package dev.carpool.relay;

import dev.carpool.backend.Sql;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.SqlState;
import dev.carpool.routing.ConnectionNeeds;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.BoundSettings;
import dev.carpool.session.Interner;
import dev.carpool.session.Parameters;
import dev.carpool.session.Premises;
import dev.carpool.session.Rewrite;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Flow;
import dev.carpool.sql.SettingCall;
import dev.carpool.sql.SettingUses;
import io.netty.buffer.ByteBuf;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Guards a client's startup values on a connection that was opened without them, where a reset that
 * is out of sight gives the server's default. A transaction that is known beforehand to do that
 * gets a connection that has them; see {@link ConnectionNeeds}. In any other, the value is put back
 * if nothing can have seen the default, and else the transaction fails. Belongs to the client's
 * event loop.
 */
final class StartupValues {
  private static final Premises.Kind RESETS_NONE =
      new Premises.Kind("may have reset a startup setting to the server's default", false);

  /** A routine's body is read with its definition, but does not run. */
  private static final Pattern DEFINITION =
      Pattern.compile("(?i)create (or replace )?(function|procedure) ");

  private final Pipeline pipeline;
  private final Session session;
  private final PoolGroup group;
  private final Predicate<Analysis> isAccountedFor = this::isAccountedFor;

  /** The settings that may have been reset, and whether for longer than the transaction. */
  private final Map<String, Boolean> doubtful = new LinkedHashMap<>(0);

  /** Those of them to look at before the next statement. */
  private final Set<String> due = new HashSet<>(0);

  /** The present statement's calls that may reset a setting, with its startup value. */
  private final Map<SettingCall, String> fallbacks = new LinkedHashMap<>(0);

  /** The last statement may have gone on under the defaults of those that are due. */
  private boolean observed;

  /** The portal of the last Bind, until it is executed or its doubts have been looked at. */
  private @Nullable String justBound;

  StartupValues(Pipeline pipeline, Session session, PoolGroup group) {
    this.pipeline = pipeline;
    this.session = session;
    this.group = group;
  }

  void transactionBegins() {
    doubtful.clear();
    due.clear();
    observed = false;
    justBound = null;
  }

  boolean hasDoubts() {
    return !doubtful.isEmpty();
  }

  /** Records the portal of a Bind. It matters only while there are doubts. */
  void bound(String portal) {
    justBound = portal;
  }

  /**
   * Records an Execute. Doubts are raised at the Bind, so a portal that runs out of turn may reset
   * what has been looked at already, or run under the default that another has left.
   */
  void executes(String portal) {
    if (!portal.equals(justBound)) {
      due.addAll(doubtful.keySet());
      observed = true;
    }
    justBound = null;
  }

  /** The next transaction must not start before this one is settled. */
  boolean holdsNextBatch() {
    return !doubtful.isEmpty() && !pipeline.isBatchOpen() && !pipeline.server().replies.isEmpty();
  }

  /** Refuses a statement that spells out a reset, or after which nothing could be undone. */
  void admit(Analysis analysis) {
    SettingUses uses = isLacking() ? group.catalog.settingsOf(analysis) : SettingUses.NONE;
    byte status = pipeline.status(session);
    if (!uses.has(SettingUses.RESET_UNSEEN)
        || !observes(analysis)
        || status == ServerMessage.FAILED_TRANSACTION) {
      return;
    }
    boolean staysOpen =
        (analysis.flow() & Flow.COMMITS) == 0
            && (status == ServerMessage.IN_TRANSACTION || (analysis.flow() & Flow.OPENS) != 0);
    for (String name : lacking()) {
      if (uses.mayHave(name, staysOpen ? SettingUses.RESET_SPELLED : SettingUses.RESET_UNSEEN)) {
        refuse(name);
      }
    }
  }

  /** Finds the calls of set_config to {@link #edit}. The caller releases the buffer. */
  void findFallbacks(Analysis analysis, ByteBuf bind, int at, int end) {
    fallbacks.clear();
    for (int i = 0; i < analysis.settingCalls().size(); i++) {
      SettingCall call = analysis.settingCalls().get(i);
      if (BoundSettings.mayBeNull(call, bind, at, end)) {
        String name = BoundSettings.nameOf(call, bind, at, end);
        String value = session.startup().get(name);
        if (value != null && BoundSettings.isEditable(call, name)) {
          fallbacks.put(call, value);
        }
      }
    }
  }

  boolean edits() {
    return !fallbacks.isEmpty();
  }

  void edit(Rewrite rewrite) {
    fallbacks.forEach(
        (call, value) -> {
          rewrite.replace(call.valueStart(), call.valueStart(), "COALESCE(");
          rewrite.replace(call.valueEnd(), call.valueEnd(), ", " + Sql.text(value) + ")");
        });
  }

  void sent(Analysis analysis, SettingUses bound) {
    if (!isLacking()) {
      return;
    }
    if (!analysis.names().isEmpty()) {
      session.premises.require(analysis, RESETS_NONE, isAccountedFor);
    }
    SettingUses uses = group.catalog.settingsOf(analysis);
    if (uses.has(SettingUses.RESET_UNSEEN) || bound.has(SettingUses.RESET_UNSEEN)) {
      for (String name : lacking()) {
        if (uses.has(name, SettingUses.RESET_UNSEEN)) {
          group.customSettings.noteResetLate(name);
        }
        if (uses.mayHave(name, SettingUses.RESET_UNSEEN)
            || bound.mayHave(name, SettingUses.RESET_UNSEEN)) {
          doubtful.put(
              name,
              uses.mayHave(name, SettingUses.LASTING) || bound.mayHave(name, SettingUses.LASTING));
          if (!isDefinition(analysis)) {
            due.add(name);
          }
        }
      }
    }
    // It may call a routine that the transaction has defined.
    if (!doubtful.isEmpty() && group.catalog.lastKnown(analysis) == null && observes(analysis)) {
      due.addAll(doubtful.keySet());
    }
    observed |= !due.isEmpty() && (observes(analysis) || isAmongSeveral());
  }

  /** What the server reports, but for the defaults that it has fallen back to in the meantime. */
  Parameters correct(Parameters reported) {
    if (doubtful.isEmpty()) {
      return reported;
    }
    return reported.edit(
        new Interner<>(),
        map ->
            map.replaceAll(
                (name, value) -> {
                  String setting = name.toLowerCase(Locale.ROOT);
                  boolean fellBack =
                      due.contains(setting) && value.equals(session.defaults().value(setting));
                  return fellBack ? session.resetValues().get(setting, value) : value;
                }));
  }

  /** Sends the helpers that must end before a statement is read, and says whether it sent any. */
  boolean sendFor() {
    if (due.isEmpty()) {
      return false;
    }
    // A failed transaction takes no helper, and its rollback undoes the reset.
    boolean sends = pipeline.status(session) != ServerMessage.FAILED_TRANSACTION;
    if (sends) {
      due.forEach(this::lookAt);
    }
    due.clear();
    observed = false;
    justBound = null;
    return sends;
  }

  private void lookAt(String name) {
    String reset =
        SettingUses.isCustom(name) || name.equals("role")
            ? "pg_catalog.texteq(pg_catalog.current_setting(%s), %s)"
                .formatted(
                    Sql.text(name),
                    Sql.text(Objects.requireNonNullElse(session.defaults().value(name), "")))
            : "EXISTS (SELECT FROM pg_catalog.pg_show_all_settings() WHERE pg_catalog.texteq(pg_catalog.lower(name COLLATE pg_catalog.\"C\"), %s) AND pg_catalog.textne(source, 'session'))"
                .formatted(Sql.text(name));
    if (observed) {
      pipeline.ask("SELECT WHERE " + reset, row -> refuse(name));
      return;
    }
    String value = session.resetValues().get(name, "");
    boolean local = !doubtful.getOrDefault(name, false);
    String sql =
        pipeline.server().access().hasSetConfig()
            ? "SELECT pg_catalog.set_config(%s, %s, %s) IS NULL WHERE %s"
                .formatted(Sql.text(name), Sql.text(value), local, reset)
            : "DO $$BEGIN IF %s THEN EXECUTE %s; END IF; END$$"
                .formatted(reset, Sql.text(Sql.set(name, value, local, false)));
    pipeline.run(sql);
  }

  private void refuse(String name) {
    group.customSettings.noteResetLate(name);
    pipeline.refuse(
        PgError.error(
                SqlState.FEATURE_NOT_SUPPORTED,
                "this server connection cannot reset \""
                    + name
                    + "\" to its startup value from inside a routine")
            .withHint("Run the transaction again, and it will get a connection that can."));
  }

  /** Whether each reset that a statement can make, by its latest verdict, has been looked at. */
  private boolean isAccountedFor(Analysis analysis) {
    SettingUses uses = group.catalog.settingsAtWorst(analysis);
    if (!uses.has(SettingUses.RESET_UNSEEN) || !(analysis.isUnread() || observes(analysis))) {
      return true;
    }
    for (String name : lacking()) {
      if (uses.mayHave(name, SettingUses.RESET_UNSEEN)
          && (due.contains(name) || !doubtful.containsKey(name))) {
        group.customSettings.noteResetLate(name);
        return false;
      }
    }
    return true;
  }

  /**
   * Whether the present text has several statements, which may go on after one that it executes.
   */
  private boolean isAmongSeveral() {
    Analysis text = pipeline.running();
    return text != null && text.statements() > 1;
  }

  private boolean isLacking() {
    return session.resetValues() != pipeline.server().state.traits.resetValues();
  }

  /** The settings that a reset on this connection would give another value. */
  private List<String> lacking() {
    Parameters there = pipeline.server().state.traits.resetValues();
    return session.resetValues().asMap().entrySet().stream()
        .filter(own -> !own.getValue().equals(there.get(own.getKey())))
        .map(Map.Entry::getKey)
        .toList();
  }

  /** Whether a statement may run something after a reset of its own. */
  private static boolean observes(Analysis analysis) {
    return (!analysis.names().isEmpty() || analysis.statements() > 1) && !isDefinition(analysis);
  }

  private static boolean isDefinition(Analysis analysis) {
    return analysis.statements() == 1 && DEFINITION.matcher(analysis.shape()).lookingAt();
  }
}
