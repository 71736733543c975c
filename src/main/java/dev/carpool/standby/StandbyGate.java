package dev.carpool.standby;

import dev.carpool.backend.ServerConnection;
import dev.carpool.config.HostPort;
import dev.carpool.connect.ServerConnector;
import dev.carpool.protocol.PgError;
import dev.carpool.session.SessionDefaults;
import dev.carpool.sharing.ReadGate;
import dev.carpool.sql.Effects;
import dev.carpool.topology.WalPosition;
import dev.carpool.transport.Loop;
import io.vertx.core.Future;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Lets a read through to one standby only if it will see no less than the primary showed when it
 * arrived, and back only if it saw no more than the primary shows. Belongs to the pool's event
 * loop.
 */
final class StandbyGate implements ReadGate {
  /** How often a late standby is asked: the second time at once, and then a millisecond apart. */
  private static final int TRIES = 6;

  private static final int ANSWER_MILLIS = 400;

  /** With {@link Effects#PARSE_SETTINGS}, those that change a result. */
  private static final List<String> RESULT_SETTINGS =
      Stream.concat(
              Effects.PARSE_SETTINGS.stream(),
              Stream.of(
                  "search_path",
                  "extra_float_digits",
                  "bytea_output",
                  "xmlbinary",
                  "lc_numeric",
                  "lc_time",
                  "default_text_search_config",
                  "default_transaction_isolation",
                  "client_min_messages",
                  "gin_fuzzy_search_limit",
                  "quote_all_identifiers",
                  "row_security"))
          .toList();

  final Rest rest;
  private final HostPort host;
  private final ServerConnector own;
  private final ServerConnector home;
  private final PrimaryWatch primary;
  private final Loop loop;
  private final Map<ServerConnection, Replayed> known = new HashMap<>();

  /** When each connection last heard of DDL, if the primary is known to show all of that. */
  private final Map<ServerConnection, Long> ddlShown = new HashMap<>();

  /** The watch's connection when the settings were last compared. A reload ends each. */
  private @Nullable ServerConnection comparedUnder;

  /** {@code own} has the standby's pool, and {@code home} the primary's. */
  StandbyGate(HostPort host, ServerConnector own, ServerConnector home, PrimaryWatch primary) {
    this.host = host;
    this.own = own;
    this.home = home;
    this.primary = primary;
    loop = own.loop();
    rest = new Rest(loop);
  }

  @Override
  public boolean admits(ServerConnection server, WalPosition needed) {
    Replayed replayed = known.get(server);
    return replayed != null
        && replayed.has(needed)
        && comparedUnder != null
        && comparedUnder == primary.connection();
  }

  @Override
  public Future<Void> catchUp(ServerConnection server, WalPosition needed) {
    if (!hasPrimarysSettings()) {
      return OnPrimary.NO_STANDBY.failure();
    }
    comparedUnder = primary.connection();
    server.defaults(Objects.requireNonNull(home.defaults()));
    Future<Void> reached = poll(server, needed, 1);
    loop.atMost(ANSWER_MILLIS, reached)
        .onSuccess(
            over -> {
              if (!reached.isComplete()) {
                server.giveUp();
              }
            });
    return reached.onFailure(this::failed);
  }

  @Override
  public Supplier<Future<Void>> follow(ServerConnection server) {

    server.lookUpOn(Objects.requireNonNull(primary.connection()));
    String line = Objects.requireNonNull(known.get(server)).line();
    Visibility visibility = new Visibility(server, line, primary, loop);
    return () ->
        visibility
            .await()
            .andThen(
                shown -> {
                  if (visibility.hasServerChanged()) {
                    own.pool().retireAll();
                  }
                  if (shown.succeeded()) {
                    rest.succeeded();
                    renewFacts(server);
                  } else {
                    failed(shown.cause());
                  }
                });
  }

  /** Facts that were asked for since the standby heard of DDL may still be from before it. */
  private void renewFacts(ServerConnection server) {
    if (!Objects.equals(ddlShown.get(server), server.ddl.changedAt())) {
      server.ddl.distrust();
      ddlShown.put(server, server.ddl.changedAt());
    }
  }

  @Override
  public void failed() {
    rest.failed(OnPrimary.NO_STANDBY);
  }

  void tick() {
    known.keySet().removeIf(server -> !server.isOpen());
    ddlShown.keySet().retainAll(known.keySet());
    if (!known.isEmpty() && rest.isOver()) {
      var unused = hasPrimarysSettings();
    }
  }

  private Future<Void> poll(ServerConnection server, WalPosition needed, int tries) {
    return Replayed.ask(server)
        .compose(
            replayed -> {
              known.put(server, replayed);
              if (replayed.has(needed)) {
                return primary.connection() == null
                    ? OnPrimary.NO_POSITION.failure()
                    : Future.succeededFuture();
              }
              if (tries == TRIES || !replayed.line().equals(needed.line())) {
                return OnPrimary.LATE.failure();
              }
              return loop.pause(tries == 1 ? 0 : 1)
                  .compose(paused -> poll(server, needed, tries + 1));
            });
  }

  private void failed(Throwable cause) {
    if (cause instanceof PgError error && Rest.lasts(error)) {
      rest.ruledOut(
          OnPrimary.NO_POSITION,
          host + " gives no WAL position, so it serves no reads: " + error.message());
    } else {
      rest.failed(OnPrimary.of(cause, OnPrimary.NO_STANDBY));
    }
  }

  /** Each server has a config file of its own, and either side's logins may be the older. */
  private boolean hasPrimarysSettings() {
    SessionDefaults theirs = Objects.requireNonNull(home.defaults());
    SessionDefaults ours = Objects.requireNonNull(own.defaults());
    String differing = ours.differenceFrom(theirs, RESULT_SETTINGS);
    if (differing != null) {
      if (rest.isOver()) {
        var unused = home.relearnDefaults();
      }
      rest.ruledOut(
          OnPrimary.NO_STANDBY,
          host + " serves no reads, since it differs from the primary in " + differing);
      own.pool().retireAll();
    }
    return differing == null;
  }
}
