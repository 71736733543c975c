package dev.carpool.routing;

import dev.carpool.catalog.Catalog;
import dev.carpool.catalog.Reach;
import dev.carpool.session.DeferredBegin;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.RequestPreview;
import dev.carpool.session.Session;
import dev.carpool.session.SessionDefaults;
import dev.carpool.session.SettingReplies;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Flow;
import dev.carpool.sql.SettingStatement;
import dev.carpool.sql.SettingStatement.Assignment;
import dev.carpool.sql.SettingUses;
import java.util.HashSet;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Knows which statements cannot fail, so that they may be answered before a server has seen them.
 * One for each pool group, on its event loop.
 */
public final class CertainStatements {
  private static final int MAX_BEGINS = 64;
  private static final int MAX_NAMES = 1000;
  private static final int MAX_SETTINGS = 32;
  private static final int MAX_VALUE = 8192;
  private static final int MAX_SESSION_BYTES = 64 * 1024;
  private static final String SCHEMA = "(?:[\\w$]++|\"[^\"]*+\")";

  /** Timeouts of 100 ms or more. A shorter one could strike the statements that apply it. */
  private static final Pattern TIMEOUT =
      Pattern.compile("0|[1-9]\\d{2,8}(?:ms)?|[1-9]\\d{0,3} ?(?:s|min)");

  /** Values that PostgreSQL takes from any role, and that set_config returns as they were given. */
  private static final Map<String, Pattern> STRINGS =
      Map.of(
          "search_path", Pattern.compile(SCHEMA + "(?:, ?" + SCHEMA + ")*+"),
          "application_name", Pattern.compile("[ -~]{0,63}"));

  private static final Set<String> TIMEOUTS = Set.of("statement_timeout", "lock_timeout");

  /** The settings of common extensions that are loaded late, and that routines read too. */
  private static final Pattern EXTENSIONS =
      Pattern.compile(
          "(?:pg_\\w+|pl(?:pgsql|perl|tcl|v8)|postgis|postgres_fdw|pgroonga|isn|hnsw|ivfflat|diskann)\\..*");

  private final Catalog catalog;
  private final Set<String> begins = new HashSet<>();
  private final Set<String> accepted = new HashSet<>();

  /**
   * The custom settings that a policy, view, default or routine reads. Any other may be an
   * extension's, which checks its values.
   */
  private final Set<String> applications = new HashSet<>();

  CertainStatements(Catalog catalog) {
    this.catalog = catalog;
  }

  /** Records a statement that PostgreSQL has run without error, and what its parameters added. */
  public void succeeded(Analysis statement, SettingUses bound) {
    // Such a text has only keywords, so its shape is all of it, if that is not cut short.
    if (statement.isBegin() && !statement.shape().endsWith("...") && begins.size() < MAX_BEGINS) {
      begins.add(statement.shape());
    } else if (SettingStatement.mayBe(statement)) {
      statement.settings().names(SettingUses.CHANGED).forEach(this::accept);
      bound.names(SettingUses.CHANGED).forEach(this::accept);
    }
  }

  /** Records the settings that a text reads through the objects that it names. */
  public void reaches(Analysis text, Reach reach) {
    if (reach.settings().has(SettingUses.READ) && !text.settings().has(SettingUses.READ)) {
      reach.settings().forEach(SettingUses.READ, name -> add(applications, name));
    }
  }

  /** How many names and texts it remembers. */
  int count() {
    return begins.size() + accepted.size() + applications.size();
  }

  /**
   * Forgets what the server accepted. After a lost connection or a refused restore, it may be
   * another.
   */
  public void distrust() {
    begins.clear();
    accepted.clear();
  }

  /**
   * Whether a request's statement cannot fail: a BEGIN, a setting or an empty transaction's end.
   */
  boolean includes(RequestPreview request, Analysis statement, Session session) {
    if (!session.isInTransaction() && statement.isBegin()) {
      return begins.contains(statement.shape()) && request.isBare();
    }
    if (session.isInFailedTransaction()) {
      return false;
    }
    if (statement.endsTransaction()) {
      return session.deferredBegin() != null && request.isBare();
    }
    SettingStatement setting = request.setting();
    if (setting == null
        || !hasRoom(session, setting)
        || (setting.isCall() && !isBuiltIn(statement, session))) {
      return false;
    }
    for (Assignment assignment : setting.assignments()) {
      if (assignment.local() != session.isInTransaction()
          || !takes(assignment, setting.isCall(), session)) {
        return false;
      }
    }
    return true;
  }

  /**
   * What a statement sets, if PostgreSQL is sure to parse it and nobody could tell when it does.
   */
  public @Nullable SettingStatement parses(PreparedStatement statement, Session session) {
    if (statement.kind() != PreparedStatement.Kind.COMMON
        || !SettingStatement.mayBe(statement.analysis())) {
      return null;
    }
    SettingStatement setting = SettingStatement.readUnbound(statement.sql());
    return setting != null
            && SettingReplies.takesText(setting, statement.types())
            && (!setting.isCall() || isBuiltIn(statement.analysis(), session))
        ? setting
        : null;
  }

  private void accept(String name) {
    if (!accepted.contains(name) && !EXTENSIONS.matcher(name).matches()) {
      add(accepted, name);
    }
  }

  private static boolean hasRoom(Session session, SettingStatement setting) {
    DeferredBegin begin = session.deferredBegin();
    return setting.assignments().size() + (begin == null ? 0 : begin.settings().size())
            <= MAX_SETTINGS
        && session.settings().weight() < MAX_SESSION_BYTES;
  }

  /**
   * Whether the call is of PostgreSQL's own function, and nobody could tell when its snapshot is
   * taken.
   */
  private boolean isBuiltIn(Analysis statement, Session session) {
    DeferredBegin begin = session.deferredBegin();
    Reach reach = catalog.lastKnown(statement);
    return reach != null
        && searchesBuiltInsFirst(session)
        && reach.effects() == statement.effects()
        && session.defaults().access().hasSetConfig()
        && (begin == null
            || ((begin.statement().flow() & Flow.KEEPS_SNAPSHOT) == 0
                && session.value("default_transaction_isolation").equals("read committed")));
  }

  /** No check for DDL precedes an early answer, so no user's function may be able to come first. */
  private static boolean searchesBuiltInsFirst(Session session) {
    String path = session.value("search_path");
    DeferredBegin begin = session.deferredBegin();
    for (int i = 0; begin != null && i < begin.settings().size(); i++) {
      Assignment local = begin.settings().get(i);
      path = local.name().equals("search_path") ? local.value() : path;
    }
    int comma = path.indexOf(',');
    return comma < 0 || path.toLowerCase(Locale.ROOT).indexOf("pg_catalog", comma) < 0;
  }

  private boolean takes(Assignment assignment, boolean isCall, Session session) {
    String name = assignment.name();
    String value = assignment.value();
    if (value.length() > MAX_VALUE || !accepted.contains(name)) {
      return false;
    }
    if (SettingUses.isCustom(name)) {
      SessionDefaults defaults = session.defaults();
      return applications.contains(name)
          && (defaults.value(name) == null || defaults.roleDefaults().contains(name))
          && !defaults.isPrivileged(name);
    }
    Pattern string = STRINGS.get(name);
    return string == null
        ? !isCall && TIMEOUTS.contains(name) && TIMEOUT.matcher(value).matches()
        : string.matcher(value).matches() && !session.value("quote_all_identifiers").equals("on");
  }

  private static void add(Set<String> names, String name) {
    if (names.size() < MAX_NAMES) {
      names.add(name);
    }
  }
}
