package dev.carpool.admin.console;

import dev.carpool.admin.console.ConsoleCommand.Act;
import dev.carpool.admin.console.ConsoleCommand.Courtesy;
import dev.carpool.admin.console.ConsoleCommand.Deallocate;
import dev.carpool.admin.console.ConsoleCommand.Show;
import dev.carpool.admin.monitor.Monitor;
import dev.carpool.admin.snapshot.Control;
import dev.carpool.admin.snapshot.Shutdown;
import dev.carpool.config.Config;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import io.vertx.core.Future;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Parses the console's language, and runs its actions. Admin event loop only. */
final class ConsoleParser {
  private static final Logger LOG = LoggerFactory.getLogger(ConsoleParser.class);

  /** What a client is told at login, and may ask for with SHOW. */
  static final Map<String, String> PARAMETERS =
      Map.of(
          // Drivers refuse, or fall back to old protocols for, a server as old as version 1.
          "server_version", "18.0 (Carpool console)",
          "server_encoding", "UTF8",
          "client_encoding", "UTF8",
          "DateStyle", "ISO, MDY",
          "IntervalStyle", "postgres",
          "TimeZone", "UTC",
          "integer_datetimes", "on",
          "standard_conforming_strings", "on");

  private record Help(String command, String description) {}

  private final Control control;
  private final Monitor monitor;
  private final PoolReports pools;
  private final Map<String, Report<?>> reports = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);
  private final List<Help> help = new ArrayList<>();

  ConsoleParser(Control control, Monitor monitor, String version) {
    this.control = control;
    this.monitor = monitor;
    pools = new PoolReports(monitor, control);
    show("POOLS", pools.pools(), "Clients and server connections of each database and user");
    show(
        "STATS",
        StatsReports.all(monitor),
        "Totals, and the last minute's averages, of each database");
    show("STATS_TOTALS", StatsReports.totals(monitor), "Only the totals");
    show("STATS_AVERAGES", StatsReports.averages(monitor), "Only the averages");
    show("CLIENTS", SocketReports.clients(control), "Every client");
    show("SERVERS", SocketReports.servers(control), "Every server connection");
    show(
        "HOSTS", HostReport.of(control), "Each PostgreSQL host's role, health, lag and last error");
    show(
        "STATEMENTS",
        StatementReport.of(control),
        "The heaviest statements, how each is handled, and why");
    show("WAITS", SocketReports.waits(control), "Who waits, and who holds the connections");
    show("ADVICE", pools.advice(), "What is wrong, and sizes for the measured load");
    show("DATABASES", pools.databases(), "The databases that are configured or in use");
    show("USERS", UserReport.of(monitor, control), "The users that are configured or in use");
    show("LISTS", pools.lists(), "Counts of the above");
    show("MEMORY", MemoryReport.of(monitor), "What holds memory, and the limits");
    show("CONFIG", pools.config(), "The settings in force");
    // Monitors choose the columns that they expect by the first version number.
    show(
        "VERSION",
        Report.of("version", "PgBouncer 1.25.2 compatible, Carpool " + version),
        "The release");
    List<Column<Help>> columns =
        List.of(
            Column.text("command", Help::command), Column.text("description", Help::description));
    show("HELP", Report.fixed(columns, help), "This list");
    help.addAll(
        List.of(
            new Help(
                "PAUSE [database]", "Hold back new transactions; return once open ones have ended"),
            new Help("RESUME [database]", "End a PAUSE or KILL"),
            new Help("RECONNECT [database]", "Replace each server connection once it is free"),
            new Help("KILL [database]", "Close all clients and server connections now, and pause"),
            new Help(
                "KILL_CLIENT id", "Close one client of SHOW CLIENTS, and its server connection"),
            new Help("DISABLE database", "Refuse new clients"),
            new Help("ENABLE database", "End a DISABLE"),
            new Help("RELOAD", "Read the configuration again"),
            new Help("SHUTDOWN [WAIT_FOR_SERVERS]", "Let open transactions finish, then exit"),
            new Help(
                "SHUTDOWN WAIT_FOR_CLIENTS",
                "Serve connected clients until they leave, then exit")));
    PARAMETERS.forEach((name, value) -> reports.put(name, Report.of(name, value)));
    for (String name : List.of("transaction isolation level", "transaction_isolation")) {
      reports.put(name, Report.of("transaction_isolation", "read committed"));
    }
  }

  private void show(String name, Report<?> report, String description) {
    reports.put(name, report);
    help.add(new Help("SHOW " + name, description));
  }

  /** Parses a whole query, so that a mistake anywhere in it stops all of it. */
  List<ConsoleCommand> parse(String query) {
    List<ConsoleCommand> statements = Words.split(query).stream().map(this::statement).toList();
    return statements.isEmpty() ? List.of(new ConsoleCommand.Empty()) : statements;
  }

  private ConsoleCommand statement(List<String> words) {
    String verb = words.get(0).toUpperCase(Locale.ROOT);
    List<String> rest = words.subList(1, words.size());
    String argument = String.join(" ", rest);
    return switch (verb) {
      case "SHOW" -> {
        Report<?> report = reports.get(argument);
        if (report == null) {
          throw unknown("SHOW " + argument);
        }
        yield new Show(report);
      }
      case "PAUSE" -> onDatabase(verb, rest, control::pause);
      case "RESUME" -> onDatabase(verb, rest, control::resume);
      case "RECONNECT" -> onDatabase(verb, rest, control::reconnect);
      case "KILL" -> onDatabase(verb, rest, control::kill);
      case "DISABLE", "ENABLE" -> {
        if (rest.isEmpty()) {
          throw PgError.error(SqlState.SYNTAX_ERROR, verb + " needs a database");
        }
        yield onDatabase(verb, rest, name -> control.disable(argument, verb.equals("DISABLE")));
      }
      case "KILL_CLIENT" -> {
        if (!argument.matches("\\d{1,18}")) {
          throw PgError.error(SqlState.SYNTAX_ERROR, verb + " needs an id from SHOW CLIENTS");
        }
        yield new Act(verb, null, () -> control.killClient(Long.parseLong(argument)));
      }
      case "RELOAD" -> {
        requireAtMost(0, verb, rest);
        yield new Act(verb, null, control::reload);
      }
      case "SHUTDOWN" -> {
        Shutdown how = shutdown(argument);
        yield new Act(verb, null, () -> control.shutdown(how));
      }
      case "SET" -> set(argument);
      case "BEGIN", "START" -> new Courtesy("BEGIN");
      case "COMMIT", "END" -> new Courtesy("COMMIT");
      case "ROLLBACK", "ABORT" -> new Courtesy("ROLLBACK");
      case "RESET" -> new Courtesy(verb);
      case "DISCARD" -> new Deallocate(null, "DISCARD ALL");
      case "DEALLOCATE" ->
          argument.equalsIgnoreCase("ALL")
              ? new Deallocate(null, "DEALLOCATE ALL")
              : new Deallocate(argument, verb);
      case "SELECT" -> {
        if (!argument.equals("1")) {
          throw unknown(verb);
        }
        yield new Show(
            Report.fixed(List.of(Column.<Integer>integer("?column?", one -> one)), List.of(1)));
      }
      default -> throw unknown(verb);
    };
  }

  /**
   * Accepts the session settings that drivers send. PgBouncer's SET also changes its configuration,
   * so an operator who tries that here must not be told that it worked.
   */
  private static ConsoleCommand set(String argument) {
    String name = argument.toLowerCase(Locale.ROOT).replaceFirst("^(session|local) ", "");
    if (!name.matches(
        "(?s)(application_name|extra_float_digits|client_encoding|names|datestyle|intervalstyle"
            + "|time ?zone|search_path|client_min_messages|standard_conforming_strings"
            + "|bytea_output|statement_timeout|lock_timeout|characteristics|transaction)\\b.*")) {
      throw PgError.error(SqlState.CANT_CHANGE_RUNTIME_PARAM, "the console cannot change settings")
          .withHint("Edit the configuration file; Carpool reloads it by itself.");
    }
    return new Courtesy("SET");
  }

  private static Shutdown shutdown(String argument) {
    return switch (argument.toUpperCase(Locale.ROOT)) {
      case "", "WAIT_FOR_SERVERS" -> Shutdown.WAIT_FOR_SERVERS;
      case "WAIT_FOR_CLIENTS" -> Shutdown.WAIT_FOR_CLIENTS;
      default -> throw unknown("SHUTDOWN " + argument);
    };
  }

  private static ConsoleCommand onDatabase(
      String verb, List<String> rest, Function<@Nullable String, Future<?>> action) {
    requireAtMost(1, verb, rest);
    String database = rest.isEmpty() ? null : rest.get(0);
    if (database != null && Config.CONSOLE_NAMES.contains(database)) {
      throw PgError.error(SqlState.INVALID_PARAMETER_VALUE, "cannot " + verb + " the console");
    }
    return new Act(verb, database, () -> action.apply(database));
  }

  private static void requireAtMost(int arguments, String verb, List<String> rest) {
    if (rest.size() > arguments) {
      throw unknown(verb + " " + String.join(" ", rest));
    }
  }

  private static PgError unknown(String command) {
    return PgError.error(SqlState.SYNTAX_ERROR, "the console has no command \"" + command + "\"")
        .withHint("SHOW HELP lists the commands.");
  }

  /** Carries out an action, and completes with a warning if there is one. */
  Future<Optional<String>> run(String user, Act act) {
    String database = act.database();
    LOG.info(
        "{} ran {}{} on the console", user, act.verb(), database == null ? "" : " " + database);
    if (database == null) {
      return act.action().get().map(Optional.empty());
    }
    // Any name may become a pool later, so an unknown one is no error. But it may be a typo.
    return act.action()
        .get()
        .compose(unused -> monitor.refresh())
        .map(
            unused ->
                pools.knows(database)
                    ? Optional.empty()
                    : Optional.of(
                        "database \"" + database + "\" is not configured and has no pool"));
  }
}
