package dev.carpool.pool;

import java.util.Locale;
import org.jspecify.annotations.Nullable;

/** Everything that a pool counts. A counter with a reason is one series of its family. */
public enum Counter {
  CLIENTS_ADMITTED(Family.CLIENTS_ADMITTED),
  SERVERS_ATTEMPTED(Family.SERVER_ATTEMPTS),
  SERVERS_OPENED(Family.SERVERS_OPENED),
  REQUESTS_STARTED(Family.REQUESTS_STARTED),
  REQUESTS_COMPLETED(Family.REQUESTS_COMPLETED),
  TRANSACTIONS(Family.TRANSACTIONS),
  BYTES_RECEIVED(Family.BYTES_RECEIVED),
  BYTES_SENT(Family.BYTES_SENT),
  CLIENT_PARSES(Family.CLIENT_PARSES),
  SERVER_PARSES(Family.SERVER_PARSES),
  BINDS(Family.BINDS),
  EVICTIONS(Family.EVICTIONS),
  RESTORES(Family.RESTORES),
  PROBES(Family.PROBES),
  SCRUBS(Family.SCRUBS),
  CATALOG_LOOKUPS(Family.CATALOG_LOOKUPS),
  CANCELS(Family.CANCELS),
  NOTIFICATIONS(Family.NOTIFICATIONS),
  SHARED_READS(Family.SHARED_READS),
  SHARED_BATCHES(Family.SHARED_BATCHES),
  REPEATED_READS(Family.REPEATED_READS),

  NOT_SHARED_ALONE(Family.NOT_SHARED),
  NOT_SHARED_NOT_A_READ(Family.NOT_SHARED),
  NOT_SHARED_PROTOCOL(Family.NOT_SHARED),
  NOT_SHARED_SESSION(Family.NOT_SHARED),
  NOT_SHARED_CATALOG(Family.NOT_SHARED),
  NOT_SHARED_NO_STANDING(Family.NOT_SHARED),
  NOT_SHARED_REPEAT_BUDGET(Family.NOT_SHARED),
  NOT_SHARED_DISABLED(Family.NOT_SHARED),

  PIN_TEMP_OBJECTS(Family.PINS),
  PIN_HELD_CURSOR(Family.PINS),
  PIN_ADVISORY_LOCK(Family.PINS),
  PIN_PREPARED_STATEMENT(Family.PINS),
  PIN_PRIVILEGED_SETTING(Family.PINS),
  PIN_PROBE_FAILED(Family.PINS),
  PIN_LOADED_LIBRARY(Family.PINS),
  PIN_RANDOM_SEED(Family.PINS),
  PIN_COMPUTED_SETTING(Family.PINS),
  PIN_OVERSIZED_STATEMENT(Family.PINS),
  PIN_SESSION_MODE(Family.PINS),

  ERROR_SERVER_CONNECT(Family.ERRORS),
  ERROR_LOGIN_REFUSED(Family.ERRORS),
  ERROR_WAIT_TIMEOUT(Family.ERRORS),
  ERROR_RESTORE_FAILED(Family.ERRORS),
  ERROR_SQL(Family.ERRORS),

  CLIENT_CLOSED_LEFT(Family.CLIENT_CLOSES),
  CLIENT_CLOSED_PROTOCOL_ERROR(Family.CLIENT_CLOSES),
  CLIENT_CLOSED_LIMIT(Family.CLIENT_CLOSES),
  CLIENT_CLOSED_IDLE_TIMEOUT(Family.CLIENT_CLOSES),
  CLIENT_CLOSED_IDLE_TRANSACTION_TIMEOUT(Family.CLIENT_CLOSES),
  CLIENT_CLOSED_QUERY_TIMEOUT(Family.CLIENT_CLOSES),
  CLIENT_CLOSED_SERVER_LOST(Family.CLIENT_CLOSES),
  CLIENT_CLOSED_SERVER_REFUSED(Family.CLIENT_CLOSES),
  CLIENT_CLOSED_LISTENER_LOST(Family.CLIENT_CLOSES),
  CLIENT_CLOSED_KILLED(Family.CLIENT_CLOSES),
  CLIENT_CLOSED_SHUTDOWN(Family.CLIENT_CLOSES),

  SERVER_CLOSED_IDLE_TIMEOUT(Family.SERVER_CLOSES),
  SERVER_CLOSED_LIFETIME(Family.SERVER_CLOSES),
  SERVER_CLOSED_RETIRED(Family.SERVER_CLOSES),
  SERVER_CLOSED_SURPLUS(Family.SERVER_CLOSES),
  SERVER_CLOSED_YIELDED(Family.SERVER_CLOSES),
  SERVER_CLOSED_ABANDONED(Family.SERVER_CLOSES),
  SERVER_CLOSED_UNCLEAN(Family.SERVER_CLOSES),
  SERVER_CLOSED_FAILOVER(Family.SERVER_CLOSES),
  SERVER_CLOSED_LOST(Family.SERVER_CLOSES);

  /** A metric: its name without prefix or suffix, and what it counts. */
  public enum Family {
    CLIENTS_ADMITTED("Clients that logged in."),
    SERVER_ATTEMPTS("Attempts to open a server connection."),
    SERVERS_OPENED("Server connections opened."),
    REQUESTS_STARTED("Requests received: each is owed one ReadyForQuery."),
    REQUESTS_COMPLETED("Requests answered or abandoned."),
    TRANSACTIONS("Transactions ended."),
    BYTES_RECEIVED("Bytes received from clients."),
    BYTES_SENT("Bytes sent to clients."),
    CLIENT_PARSES("Named statements that clients prepared."),
    SERVER_PARSES("Statements prepared again on another server connection."),
    BINDS("Binds of named statements."),
    EVICTIONS("Statements closed to keep within max_prepared_statements."),
    RESTORES("Times that a client's settings were applied to a server connection."),
    PROBES("Times that a server connection was asked what state a transaction left."),
    SCRUBS("Times that a server connection was cleaned for another client."),
    CATALOG_LOOKUPS("Times that the catalog was asked what names reach."),
    CANCELS("Cancel requests with a valid key."),
    NOTIFICATIONS("Notifications delivered to listeners."),
    SHARED_READS("Reads answered from a shared connection."),
    SHARED_BATCHES("Batches sent to shared connections."),
    REPEATED_READS("Reads that were run again, unseen by their client."),
    NOT_SHARED("Transactions that took a server connection of their own.", "NOT_SHARED_"),
    PINS("Times that a client was pinned to its server connection.", "PIN_"),
    ERRORS("Errors.", "ERROR_"),
    CLIENT_CLOSES("Client connections closed.", "CLIENT_CLOSED_"),
    SERVER_CLOSES("Server connections closed.", "SERVER_CLOSED_");

    private final String help;
    private final String reasonPrefix;

    Family(String help) {
      this(help, "");
    }

    Family(String help, String reasonPrefix) {
      this.help = help;
      this.reasonPrefix = reasonPrefix;
    }

    public String help() {
      return help;
    }
  }

  private final Family family;

  Counter(Family family) {
    this.family = family;
  }

  public Family family() {
    return family;
  }

  /** The value of the {@code reason} label, if the family has one. */
  public @Nullable String reason() {
    return family.reasonPrefix.isEmpty()
        ? null
        : name().substring(family.reasonPrefix.length()).toLowerCase(Locale.ROOT);
  }
}
