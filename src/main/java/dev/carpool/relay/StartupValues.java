package dev.carpool.relay;

import dev.carpool.backend.Sql;
import dev.carpool.catalog.Reach;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.routing.ConnectionNeeds;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Interner;
import dev.carpool.session.Parameters;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Flow;
import dev.carpool.sql.SettingUses;
import dev.carpool.sql.StatementKind;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;

/**
 * Puts a client's startup values back after a statement that may have reset them out of sight, on a
 * connection that was opened without them. A transaction that is known beforehand to do that gets a
 * connection that has them; see {@link ConnectionNeeds}. Belongs to the client's event loop.
 */
final class StartupValues {
  private final Pipeline pipeline;
  private final Session session;
  private final PoolGroup group;

  /** The settings that may have been reset, and whether for longer than the transaction. */
  private final Map<String, Boolean> doubtful = new LinkedHashMap<>(0);

  StartupValues(Pipeline pipeline, Session session, PoolGroup group) {
    this.pipeline = pipeline;
    this.session = session;
    this.group = group;
  }

  void transactionBegins() {
    doubtful.clear();
  }

  /** The next transaction must not start before this one is settled. */
  boolean holdsNextBatch() {
    return !doubtful.isEmpty() && !pipeline.isBatchOpen() && !pipeline.server().replies.isEmpty();
  }

  void sent(Analysis analysis, SettingUses bound) {
    if (session.resetValues() == pipeline.server().state.traits.resetValues()) {
      return;
    }
    Reach reach = group.catalog.lastKnown(analysis);
    SettingUses uses = reach == null ? analysis.settings() : reach.settings();
    if (uses.has(SettingUses.RESET_UNSEEN) || bound.has(SettingUses.RESET_UNSEEN)) {
      for (String name : session.resetValues().asMap().keySet()) {
        if (uses.has(name, SettingUses.RESET_UNSEEN)) {
          group.customSettings.noteResetLate(name);
        }
        if (uses.mayHave(name, SettingUses.RESET_UNSEEN)
            || bound.mayHave(name, SettingUses.RESET_UNSEEN)) {
          doubtful.put(
              name,
              uses.mayHave(name, SettingUses.LASTING) || bound.mayHave(name, SettingUses.LASTING));
        }
      }
    }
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
                      doubtful.containsKey(setting)
                          && value.equals(session.defaults().value(setting));
                  return fellBack ? session.resetValues().get(setting, value) : value;
                }));
  }

  /** Sends the helpers that must end before a statement is read, and says whether it sent any. */
  boolean sendFor(Analysis analysis) {
    // What ends a transaction must also work in one that has failed.
    if (doubtful.isEmpty()
        || analysis.kind() == StatementKind.BEGIN
        || ((analysis.flow() & (Flow.COMMITS | Flow.ROLLS_BACK)) != 0
            && pipeline.server().status() == ServerMessage.FAILED_TRANSACTION)) {
      return false;
    }
    for (String name : doubtful.keySet()) {
      String reset =
          SettingUses.isCustom(name) || name.equals("role")
              ? "pg_catalog.texteq(pg_catalog.current_setting(%s), %s)"
                  .formatted(
                      Sql.text(name),
                      Sql.text(Objects.requireNonNullElse(session.defaults().value(name), "")))
              : "EXISTS (SELECT FROM pg_catalog.pg_show_all_settings() WHERE pg_catalog.texteq(pg_catalog.lower(name COLLATE pg_catalog.\"C\"), %s) AND pg_catalog.textne(source, 'session'))"
                  .formatted(Sql.text(name));
      String value = session.resetValues().get(name, "");
      boolean local = !doubtful.getOrDefault(name, false);
      String sql =
          pipeline.server().access().hasSetConfig()
              ? "SELECT pg_catalog.set_config(%s, %s, %s) IS NULL WHERE %s"
                  .formatted(Sql.text(name), Sql.text(value), local, reset)
              : "DO $$BEGIN IF %s THEN EXECUTE %s; END IF; END$$"
                  .formatted(reset, Sql.text(Sql.set(name, value, local, false)));
      pipeline.server().statements.runOnce(sql, pipeline.helper());
    }
    return true;
  }
}
