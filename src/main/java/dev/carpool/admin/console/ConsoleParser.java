package dev.carpool.admin.console;

import dev.carpool.admin.console.ConsoleCommand.Act;
import dev.carpool.admin.console.ConsoleCommand.Courtesy;
import dev.carpool.admin.console.ConsoleCommand.Deallocate;
import dev.carpool.admin.console.ConsoleCommand.Show;
import dev.carpool.admin.monitor.Monitor;
import dev.carpool.admin.snapshot.Control;
import dev.carpool.config.Config;
import dev.carpool.config.Settings;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import io.vertx.core.Future;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The console's language, and who may say what. Admin event loop only. */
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

  private static final List<Map.Entry<String, String>> HELP =
      List.of(
          Map.entry("SHOW POOLS", "Clients and server connections of each database and user"),
          Map.entry("SHOW STATS", "Totals, and the last minute's averages, of each database"),
          Map.entry("SHOW STATS_TOTALS", "Only the totals"),
          Map.entry("SHOW STATS_AVERAGES", "Only the averages"),
          Map.entry("SHOW CLIENTS", "Every client"),
          Map.entry("SHOW SERVERS", "Every server connection"),
          Map.entry("SHOW WAITS", "Who waits, and who holds the connections"),
          Map.entry("SHOW ADVICE", "Pool sizes and max_connections for the measured load"),
          Map.entry("SHOW DATABASES", "The databases that are configured or in use"),
          Map.entry("SHOW LISTS", "Counts of the above"),
          Map.entry("SHOW CONFIG", "The settings in force"),
          Map.entry("SHOW VERSION", "The release"),
          Map.entry("SHOW HELP", "This list"),
          Map.entry(
              "PAUSE [database]", "Hold back new transactions; return once open ones have ended"),
          Map.entry("RESUME [database]", "End a PAUSE or KILL"),
          Map.entry("RECONNECT [database]", "Replace each server connection once it is free"),
          Map.entry("KILL [database]", "Close all clients and server connections now, and pause"),
          Map.entry("RELOAD", "Read the configuration again"),
          Map.entry("SHUTDOWN", "Let open transactions finish, then exit"));

  private final Control control;
  private final Monitor monitor;
  private final PoolReports pools;
  private final Map<String, Report<?>> reports = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);

  ConsoleParser(Control control, Monitor monitor, String version) {
    this.control = control;
    this.monitor = monitor;
    pools = new PoolReports(monitor, control);
    reports.put("pools", pools.pools());
    reports.put("stats", StatsReports.all(monitor));
    reports.put("stats_totals", StatsReports.totals(monitor));
    reports.put("stats_averages", StatsReports.averages(monitor));
    reports.put("clients", SocketReports.clients(control));
    reports.put("servers", SocketReports.servers(control));
    reports.put("waits", SocketReports.waits(control));
    reports.put("advice", pools.advice());
    reports.put("databases", pools.databases());
    reports.put("lists", pools.lists());
    reports.put("config", pools.config());
    reports.put("version", Report.of("version", "Carpool " + version));
    reports.put(
        "help",
        new Report<Map.Entry<String, String>>(
            List.of(
                Column.text("command", Map.Entry::getKey),
                Column.text("description", Map.Entry::getValue)),
            () -> Future.succeededFuture(HELP)));
    PARAMETERS.forEach((name, value) -> reports.put(name, Report.of(name, value)));
    for (String name : List.of("transaction isolation level", "transaction_isolation")) {
      reports.put(name, Report.of("transaction_isolation", "read committed"));
    }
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
      case "RELOAD" -> {
        requireAtMost(0, verb, rest);
        yield new Act(verb, null, control::reload);
      }
      case "SHUTDOWN" -> {
        // This is the one way in which Carpool shuts down.
        requireAtMost(argument.equalsIgnoreCase("WAIT_FOR_SERVERS") ? 1 : 0, verb, rest);
        yield new Act(verb, null, this::shutdown);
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
            new Report<Integer>(
                List.of(Column.integer("?column?", one -> one)),
                () -> Future.succeededFuture(List.of(1))));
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

  private Future<?> shutdown() {
    control.shutdown();
    return Future.succeededFuture();
  }

  private static ConsoleCommand onDatabase(
      String verb, List<String> rest, Function<@Nullable String, Future<?>> action) {
    requireAtMost(1, verb, rest);
    String database = rest.isEmpty() ? null : rest.get(0);
    if (database != null && Console.isConsole(database)) {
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

  /** Checked for each statement, so that a reload takes a right away at once. */
  void authorize(String user, ConsoleCommand statement) {
    Config config = control.config();
    if (!Console.mayUse(user, config)) {
      throw Console.notListed(user);
    }
    if (statement instanceof Act act && !config.get(Settings.ADMIN_USERS).contains(user)) {
      throw PgError.error(SqlState.INSUFFICIENT_PRIVILEGE, act.verb() + " is only for admin_users");
    }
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
