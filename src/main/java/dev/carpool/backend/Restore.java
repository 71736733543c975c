package dev.carpool.backend;

import dev.carpool.protocol.Reply;
import dev.carpool.protocol.Sink;
import dev.carpool.session.DeferredBegin;
import dev.carpool.session.Parameters;
import dev.carpool.session.Session;
import dev.carpool.sql.SettingStatement.Assignment;
import dev.carpool.stats.Counter;
import dev.carpool.stats.Stats;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.ThreadLocalRandom;
import org.jspecify.annotations.Nullable;

/**
 * Brings a server connection to a client's state, ahead of its first batch and in the same write.
 *
 * <p>The statements go between BEGIN and COMMIT with no Sync. With a Sync of their own, they could
 * fail and let the client's statement run as the wrong role; with no transaction of their own, the
 * client's error would undo them.
 */
public final class Restore implements Reply {
  public static final Counter RESTORES =
      Counter.of("restores", "Times that a client's settings were applied to a server connection.");
  public static final Counter SCRUBS =
      Counter.of("scrubs", "Times that a server connection was cleaned for another client.");

  public static final Counter PLAN_DISCARDS =
      Counter.of(
          "plan_discards",
          "Times that a server connection's cached plans were dropped for another client.");

  public static final Counter CHANNEL_RESTORES =
      Counter.of(
          "channel_restores", "Times that a listener's channels were put on a server connection.");

  private static final String ROLE = "role";
  private static final String AUTHORIZATION = "session_authorization";
  private static final String TIMEOUT = "statement_timeout";

  /** Values are carried in the database's encoding, so client_encoding cannot change them. */
  private static final String SET =
      "SELECT pg_catalog.set_config($1, pg_catalog.convert_from($2,"
          + " pg_catalog.getdatabaseencoding()), false) IS NULL";

  public static final String SET_LOCAL = SET.replace("false", "true");

  private static final String RESET = "SELECT pg_catalog.set_config($1, NULL, false) IS NULL";
  private static final String DEFINE =
      RESET + " WHERE pg_catalog.current_setting($1, true) IS NULL";
  private static final List<String> RESET_ROLES =
      List.of("RESET SESSION AUTHORIZATION", "RESET ROLE");
  private static final List<String> SCRUB =
      List.of(
          "RESET ALL",
          "UNLISTEN *",
          "DISCARD TEMP",
          "SELECT pg_catalog.pg_advisory_unlock_all()",
          "CLOSE ALL");

  private final ServerConnection server;

  private boolean begun;

  private Restore(ServerConnection server) {
    this.server = server;
  }

  /**
   * Sends what a client needs, which is often nothing.
   *
   * @param listens false if the transaction can do without the client's channels
   */
  public static void forClient(
      ServerConnection server, Session session, boolean listens, Stats stats) {
    DeferredBegin begin = session.deferredBegin();
    server.ddl.expectPath(null);
    boolean ending = server.ending() != null;
    ServerSessionState state = server.state;
    boolean sequences = state.sequences.mustDiscardFor(session);
    boolean plans = state.hasWrongPlansFor(session.id(), session);
    boolean channels = !state.hasChannelsOf(session) && (listens || state.hasChannels());
    if (!sequences
        && !plans
        && begin == null
        && !ending
        && !channels
        && isInPlace(state, session.id(), session.settings())) {
      return;
    }
    Restore restore = new Restore(server);
    if (channels) {
      restore.dropChannels();
    }
    restore.settings(session.id(), session.settings(), stats);
    if (sequences) {
      restore.run("DISCARD SEQUENCES");
      state.sequences.discarded();
    }
    if (plans) {
      restore.discardPlans(stats);
    }
    if (listens && !state.hasChannelsOf(session)) {
      session.channels.forEach(channel -> restore.once("LISTEN " + Sql.identifier(channel)));
      state.channelsAreOf(session);
      stats.count(CHANNEL_RESTORES);
    }
    if (ending && begin == null) {
      // If the end fails, so does this, and nothing of the client's runs.
      restore.open();
    }
    restore.end(begin);
  }

  /**
   * Sends what a shared batch needs, which leaves sequences be, as it reads none. {@code reader} is
   * any one of its clients.
   */
  public static void forSharedReads(
      ServerConnection server, Parameters settings, Session reader, Stats stats) {
    boolean plans = server.state.hasWrongPlansFor(ServerSessionState.SHARED_READS, reader);
    if (plans || server.state.hasChannels() || !isInPlace(server.state, 0, settings)) {
      Restore restore = new Restore(server);
      restore.dropChannels();
      restore.settings(0, settings, stats);
      if (plans) {
        restore.discardPlans(stats);
      }
      restore.end(null);
    }
  }

  @Override
  public @Nullable Sink sink(byte type) {
    return null;
  }

  /** Only the Execute of the last statement has a subject. */
  @Override
  public void ended(Outcome outcome, @Nullable Object subject) {
    server.state.restoring(subject == null);
  }

  private static boolean isInPlace(ServerSessionState state, long client, Parameters settings) {
    if (state.needsScrubFor(client)
        || state.seeders.hasOthersThan(client)
        || state.settings() != settings) {
      return false;
    }
    state.serves(client);
    return true;
  }

  private void discardPlans(Stats stats) {
    stats.count(PLAN_DISCARDS);
    run("DISCARD PLANS");
    server.state.plansDiscarded();
    server.statements.plansDiscarded();
  }

  private void dropChannels() {
    if (server.state.hasChannels()) {
      run("UNLISTEN *");
      server.state.channelsDropped();
    }
  }

  private void settings(long client, Parameters settings, Stats stats) {
    ServerSessionState state = server.state;
    if (state.needsScrubFor(client)) {
      stats.count(SCRUBS);
      RESET_ROLES.forEach(this::run);
      SCRUB.forEach(this::run);
      state.scrubbed();
    }
    if (state.seeders.hasOthersThan(client)) {
      once("SET seed TO " + ThreadLocalRandom.current().nextDouble());
      state.seeders.clear();
    }
    state.serves(client);
    if (state.settings() != settings) {
      stats.count(RESTORES);
      change(state.settings(), settings);
      state.settingsAre(settings);
    }
  }

  /**
   * Sends the statements that turn one set of settings into another. The login role may set what
   * another role may not, and session authorization clears the role. The timeout goes first and
   * comes back last, so that it strikes as little of this as it can.
   */
  private void change(Parameters from, Parameters to) {
    if (from.get(TIMEOUT) != null && !Objects.equals(from.get(TIMEOUT), to.get(TIMEOUT))) {
      run("RESET " + TIMEOUT);
    }
    if (from.get(ROLE) != null || from.get(AUTHORIZATION) != null) {
      RESET_ROLES.forEach(this::run);
    }
    if (server.state.traits.resetValues().get(ROLE) != null) {
      run("SET ROLE NONE");
    }
    from.asMap()
        .forEach(
            (name, value) -> {
              if (!value.equals(Parameters.UNSET)
                  && to.get(name, Parameters.UNSET).equals(Parameters.UNSET)
                  && !isOrdered(name)) {
                reset(RESET, name);
              }
            });
    to.asMap()
        .forEach(
            (name, value) -> {
              if (value.equals(Parameters.UNSET)) {
                if (!server.state.traits.defined().contains(name)) {
                  reset(DEFINE, name);
                }
              } else if (!value.equals(from.get(name)) && !isOrdered(name)) {
                set(name, value);
              }
            });
    for (String name : List.of(AUTHORIZATION, ROLE, TIMEOUT)) {
      String value = to.get(name);
      if (value != null && !(name.equals(TIMEOUT) && value.equals(from.get(name)))) {
        set(name, value);
      }
    }
  }

  private static boolean isOrdered(String name) {
    return name.equals(ROLE) || name.equals(AUTHORIZATION) || name.equals(TIMEOUT);
  }

  private void set(String name, String value) {
    if (server.access().hasSetConfig()) {
      run(SET, name, value);
    } else {
      once(Sql.set(name, value, false, false));
    }
  }

  private void reset(String sql, String name) {
    if (server.access().hasSetConfig()) {
      run(sql, name);
    } else {
      once("RESET " + Sql.identifier(name));
    }
  }

  private void once(String sql) {
    open();
    server.statements.runOnce(sql, Reply.SWALLOW);
  }

  private void open() {
    if (!begun) {
      begun = true;
      server.statements.runKept("BEGIN ISOLATION LEVEL READ COMMITTED", true, Reply.SWALLOW, null);
    }
  }

  private void run(String sql, String... values) {
    open();
    server.statements.runKept(sql, true, Reply.SWALLOW, null, values);
  }

  /**
   * Commits the restore, and sends the client's deferred BEGIN. A BEGIN and its settings are part
   * of the restore, since what follows must not run if they fail.
   */
  private void end(@Nullable DeferredBegin begin) {
    server.state.restoring(begun || begin != null);
    if (begun) {
      server.statements.runKept("COMMIT", false, this, begin == null ? this : null);
    }
    if (begin == null) {
      return;
    }
    List<Assignment> settings = begin.settings();
    Object alone = settings.isEmpty() ? this : null;
    boolean owesSnapshot = begin.owesSnapshot();
    server.statements.runKept(begin.statement().shape(), false, this, owesSnapshot ? null : alone);
    if (owesSnapshot) {
      // It takes a snapshot, as that query would have.
      server.statements.runOnce("SELECT", this, alone);
    }
    for (int i = 0; i < settings.size(); i++) {
      Assignment setting = settings.get(i);
      if (setting.name().equals("search_path")) {
        server.ddl.expectPath(setting.value());
      }
      Object last = i == settings.size() - 1 ? this : null;
      // Only a call takes a snapshot, after which the isolation level can no longer be set.
      if (setting.column() != null) {
        server.statements.runKept(SET_LOCAL, true, this, last, setting.name(), setting.value());
      } else {
        server.statements.runOnce(
            Sql.set(setting.name(), setting.value(), true, false), this, last);
      }
    }
  }
}
