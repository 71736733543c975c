package dev.carpool.relay;

import dev.carpool.backend.BackendTraits;
import dev.carpool.backend.Sql;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.SqlState;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Parameters;
import dev.carpool.session.Premises;
import dev.carpool.session.Session;
import dev.carpool.session.UnseenSettings;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.sql.SettingUses;
import dev.carpool.tracking.TransactionEffects;
import java.util.List;
import java.util.Set;
import java.util.function.Predicate;

/**
 * Fails a statement that would read a custom setting whose state for its client is not known; see
 * {@link UnseenSettings}. Belongs to the client's event loop.
 */
final class SettingReads {
  private static final Premises.Kind READS_KNOWN =
      new Premises.Kind("read a custom setting that may have been set by SQL in data", true);

  private final Pipeline pipeline;
  private final Session session;
  private final PoolGroup group;
  private final TransactionEffects effects;

  SettingReads(Pipeline pipeline, Session session, PoolGroup group, TransactionEffects effects) {
    this.pipeline = pipeline;
    this.session = session;
    this.group = group;
    this.effects = effects;
  }

  /**
   * Refuses a statement that reads a setting in doubt. A client that may have lost the value is
   * disconnected, since the error would come back for as long as it stayed.
   */
  void admit(Analysis analysis) {
    if (!session.unseen.hasDoubts()) {
      return;
    }
    SettingUses uses = group.catalog.settingsOf(analysis);
    for (String name : uses.names(SettingUses.READ)) {
      if (isLost(name) && isInherited(name, uses)) {
        throw doubtAbout(name).asFatal();
      }
      if (isUndecided(name) && isInherited(name, uses)) {
        pipeline.refuse(doubtAbout(name));
      }
    }
  }

  /** Asks about names that are newer than a stranger's code, and says whether there were any. */
  boolean sendFor(Analysis analysis) {
    SettingUses uses = group.catalog.settingsOf(analysis);
    if (!uses.has(SettingUses.READ)
        || uses.allMatch(SettingUses.READ, name -> !mayBeStrangers(name))) {
      return false;
    }
    group.customSettings.learn(uses);
    List<String> names =
        uses.names(SettingUses.READ).stream()
            .filter(name -> mayBeStrangers(name) && isInherited(name, uses))
            .toList();
    for (String name : names) {
      pipeline.ask(
          "SELECT WHERE pg_catalog.current_setting(" + Sql.text(name) + ", true) IS NOT NULL",
          row -> pipeline.refuse(doubtAbout(name)));
    }
    return !names.isEmpty();
  }

  void sent(Analysis analysis, SettingUses bound) {
    noteSettings(analysis, analysis.settings());
    noteSettings(analysis, bound);
    BackendTraits traits = pipeline.server().state.traits;
    if ((traits.definesByData() || session.unseen.hasDoubts())
        && group.catalog.lastKnown(analysis) == null) {
      assumeKnown(analysis, traits, pipeline.server().state.tenure());
    }
  }

  /**
   * Makes it a premise that a statement with no verdict reads no setting in doubt through the
   * objects that it names.
   */
  private void assumeKnown(Analysis analysis, BackendTraits traits, Object here) {
    Predicate<String> isKnown =
        name -> {
          int number = group.customSettings.numberOf(name);
          boolean doubtful =
              session.unseen.mayHaveLost(number, here)
                  || traits.defined().contains(name)
                  || (traits.definesByData() && traits.mayHaveOfStranger(number, session));
          return !isUndecided(name) && (session.defines(name) || !doubtful);
        };
    session.premises.require(
        analysis,
        READS_KNOWN,
        text ->
            group
                .catalog
                .settingsAtWorst(text)
                .allMatch(
                    SettingUses.READ,
                    name ->
                        (!text.isUnread()
                                && (name.equals(SettingUses.ANY)
                                    || text.settings().has(name, SettingUses.READ)))
                            || isKnown.test(name)));
  }

  /**
   * Records the settings that are in doubt if the request fails. A connection that has a stranger's
   * setting is lent to a request that begins by setting it.
   */
  private void noteSettings(Analysis analysis, SettingUses uses) {
    if (!uses.has(SettingUses.CHANGED) || pipeline.owesEarlierRequest()) {
      return;
    }
    Set<String> defined = pipeline.server().state.traits.defined();
    var unused =
        uses.allMatch(
            SettingUses.CHANGED,
            name -> {
              boolean lent =
                  pipeline.batchesSent() == 0 && defined.contains(name) && !session.defines(name);
              if (lent
                  || (session.unseen.isUndecided(name) && !uses.has(name, SettingUses.MAYBE))) {
                session.unseen.setting(
                    name,
                    lent && uses.has(name, SettingUses.FIRST)
                        ? analysis.definingStatements()
                        : Integer.MAX_VALUE);
              }
              return true;
            });
  }

  private boolean isUndecided(String name) {
    return session.unseen.isUndecided(name)
        && session.settings().get(name, Parameters.UNSET).equals(Parameters.UNSET);
  }

  private boolean isLost(String name) {
    return session.unseen.mayHaveLost(
            group.customSettings.numberOf(name), pipeline.server().state.tenure())
        && !session.defines(name);
  }

  private boolean mayBeStrangers(String name) {
    return pipeline
            .server()
            .state
            .traits
            .mayHaveOfStranger(group.customSettings.numberOf(name), session)
        && !session.defines(name);
  }

  /** Whether a statement would read the setting as the transaction found it. */
  private boolean isInherited(String name, SettingUses own) {
    TransactionEffects.Summary soFar = effects.lastKnown();
    return pipeline.server().status() != ServerMessage.FAILED_TRANSACTION
        && soFar != null
        && !soFar.has(Effects.RUNS_DATA)
        && !soFar.settings().mayHave(name, SettingUses.CHANGED)
        && !own.mayHave(name, SettingUses.CHANGED);
  }

  private static PgError doubtAbout(String name) {
    return PgError.error(
            SqlState.NOT_IN_PREREQUISITE_STATE,
            "cannot tell whether this session has set \"" + name + "\"")
        .withHint("Set it before reading it, or give it a default with ALTER ROLE.");
  }
}
