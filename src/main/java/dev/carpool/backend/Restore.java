package dev.carpool.backend;

import dev.carpool.protocol.Reply;
import dev.carpool.protocol.Sink;
import dev.carpool.session.Parameters;
import dev.carpool.session.Session;
import dev.carpool.stats.Counter;
import dev.carpool.stats.Stats;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;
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

  private static final String ROLE = "role";
  private static final String AUTHORIZATION = "session_authorization";
  private static final String TIMEOUT = "statement_timeout";

  /** Values are carried in the database's encoding, so client_encoding cannot change them. */
  private static final String SET =
      "SELECT pg_catalog.set_config($1, pg_catalog.convert_from($2,"
          + " pg_catalog.getdatabaseencoding()), false) IS NULL";

  private static final String RESET = "SELECT pg_catalog.set_config($1, NULL, false) IS NULL";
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

  private Restore(ServerConnection server) {
    this.server = server;
  }

  /** Sends what a client needs, which is often nothing. */
  public static void forClient(ServerConnection server, Session session, Stats stats) {
    boolean sequences = server.state.hasOtherSequenceValues(session);
    send(server, session.id(), session.settings(), sequences, session.channels, stats);
  }

  /** Shared reads do not read sequence state, and leave it as it is. */
  public static void forSharedReads(ServerConnection server, Parameters settings, Stats stats) {
    send(server, 0, settings, false, List.of(), stats);
  }

  private static void send(
      ServerConnection server,
      long client,
      Parameters settings,
      boolean discardSequences,
      Collection<String> channels,
      Stats stats) {
    ServerSessionState state = server.state;
    boolean scrub = state.needsScrubFor(client);
    if (scrub) {
      state.scrubbed();
    }
    state.serves(client);
    if (!scrub && !discardSequences && state.settings() == settings && channels.isEmpty()) {
      return;
    }
    Restore restore = new Restore(server);
    state.restoring(true);
    restore.run("BEGIN ISOLATION LEVEL READ COMMITTED");
    if (scrub) {
      stats.count(SCRUBS);
      RESET_ROLES.forEach(restore::run);
      SCRUB.forEach(restore::run);
    }
    if (scrub || discardSequences) {
      restore.run("DISCARD SEQUENCES");
      state.sequencesDiscarded();
    }
    if (state.settings() != settings) {
      stats.count(RESTORES);
      restore.change(state.settings(), settings);
      state.settingsAre(settings);
    }
    for (String channel : channels) {
      server.statements.runOnce("LISTEN " + Sql.identifier(channel), Reply.SWALLOW);
    }
    server.statements.runKept("COMMIT", false, restore, restore);
  }

  @Override
  public @Nullable Sink sink(byte type) {
    return null;
  }

  /** Only the Execute of the COMMIT has a subject. */
  @Override
  public void ended(Outcome outcome, @Nullable Object subject) {
    server.state.restoring(subject == null);
  }

  /**
   * The login role may set what another role may not, and session authorization clears the role.
   * The timeout goes first and comes back last, so that it strikes as little of this as it can.
   */
  private void change(Parameters from, Parameters to) {
    if (from.get(TIMEOUT) != null && !Objects.equals(from.get(TIMEOUT), to.get(TIMEOUT))) {
      run("RESET " + TIMEOUT);
    }
    if (from.get(ROLE) != null || from.get(AUTHORIZATION) != null) {
      RESET_ROLES.forEach(this::run);
    }
    for (String name : from.asMap().keySet()) {
      if (to.get(name) == null && !isOrdered(name)) {
        run(RESET, name);
      }
    }
    for (Map.Entry<String, String> entry : to.asMap().entrySet()) {
      if (!entry.getValue().equals(from.get(entry.getKey())) && !isOrdered(entry.getKey())) {
        run(SET, entry.getKey(), entry.getValue());
      }
    }
    for (String name : List.of(AUTHORIZATION, ROLE, TIMEOUT)) {
      String value = to.get(name);
      if (value != null && !(name.equals(TIMEOUT) && value.equals(from.get(name)))) {
        run(SET, name, value);
      }
    }
  }

  private static boolean isOrdered(String name) {
    return name.equals(ROLE) || name.equals(AUTHORIZATION) || name.equals(TIMEOUT);
  }

  private void run(String sql, String... values) {
    server.statements.runKept(sql, true, Reply.SWALLOW, null, values);
  }
}
