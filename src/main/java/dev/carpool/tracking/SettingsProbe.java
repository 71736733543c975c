package dev.carpool.tracking;

import static dev.carpool.session.Parameters.UNSET;
import static dev.carpool.sql.SettingUses.ANY;
import static dev.carpool.sql.SettingUses.ASSIGNED;
import static dev.carpool.sql.SettingUses.CHANGED;
import static dev.carpool.sql.SettingUses.LASTING;
import static dev.carpool.sql.SettingUses.MAYBE;
import static dev.carpool.sql.SettingUses.RESET;
import static dev.carpool.sql.SettingUses.RESET_UNSEEN;

import dev.carpool.backend.BackendTraits;
import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.Sql;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Parameters;
import dev.carpool.session.Pin;
import dev.carpool.session.Session;
import dev.carpool.sql.Effects;
import dev.carpool.sql.SettingUses;
import dev.carpool.sql.Use;
import io.vertx.core.Future;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Finds out which settings a transaction left with a value of their own, and which custom ones it
 * brought into being. A value that equals the default may still be the client's own. Used once, on
 * the client's event loop.
 */
final class SettingsProbe {
  static final List<String> ROLES = List.of("role", "session_authorization");

  private static final Pattern NAME = Pattern.compile("[a-z0-9_$.]+");
  private static final Map<String, String> OLD_NAMES =
      Map.of("sort_mem", "work_mem", "vacuum_mem", "maintenance_work_mem");

  /**
   * By name, because pg_settings is slow and omits custom settings and the role. For the names in
   * the second list it adds what RESET would give.
   */
  private static final String VALUES =
      """
      SELECT name, %s, CASE WHEN name OPERATOR(pg_catalog.=) ANY ($2::pg_catalog.text[])
        AND pg_catalog.current_setting(name, true) IS NOT NULL THEN %s END
      FROM pg_catalog.unnest($1::pg_catalog.text[]) name
      """
          .formatted(
              Sql.hex("pg_catalog.current_setting(name, true)"),
              Sql.hex("pg_catalog.set_config(name, NULL, true)"));

  private static final String VALUES_WITHOUT_SET_CONFIG =
      VALUES.replace("pg_catalog.set_config(name, NULL, true)", "''");

  private static final String SET_IN_SESSION =
      """
      SELECT pg_catalog.lower(name COLLATE pg_catalog."C"), %s FROM pg_catalog.pg_show_all_settings()
      WHERE source OPERATOR(pg_catalog.=) 'session'
      """
          .formatted(Sql.hex("pg_catalog.current_setting(name)"));

  private final PoolGroup group;
  private final Session session;
  private final ServerConnection server;
  private final SettingUses uses;
  private final boolean opaque;
  private final boolean undone;
  private final boolean ranData;

  /** The names whose value may have changed for good. */
  private final Set<String> lasting = new LinkedHashSet<>();

  /** Each name's value, or {@link Parameters#UNSET} if it has none of its own. */
  private final Map<String, String> found = new LinkedHashMap<>();

  private List<String[]> values = List.of();
  private @Nullable List<String[]> setInSession;
  private boolean askedAll;

  SettingsProbe(
      PoolGroup group, Session session, ServerConnection server, TransactionEffects.Summary left) {
    this.group = group;
    this.session = session;
    this.server = server;
    this.opaque = left.has(Effects.OPAQUE);
    this.undone = left.undone();
    this.ranData = left.has(Effects.RUNS_DATA);
    uses = new SettingUses();
    uses.addAll(left.settings(), 0);
    OLD_NAMES.forEach(
        (old, name) -> {
          if (uses.has(old, LASTING)) {
            uses.add(name, CHANGED | LASTING | ASSIGNED | RESET);
          }
        });
  }

  /** Adds its questions, which must come before any shield, and returns whether there are any. */
  boolean ask(InternalQuery query) {
    lasting.addAll(uses.names(LASTING));
    if (opaque || uses.has(ANY, LASTING)) {
      lasting.addAll(session.settings().asMap().keySet());
      lasting.addAll(session.startup().asMap().keySet());
    }
    BackendTraits traits = server.state.traits;
    boolean unchecked =
        traits.hasUncheckedNames(group.customSettings.count())
            && traits.areUncheckedNamesOf(session);
    askedAll = opaque || unchecked || uses.has(ANY, CHANGED);
    Set<String> names = new LinkedHashSet<>(lasting);
    for (String name : askedAll ? group.customSettings.names() : uses.names(CHANGED)) {
      if (!SettingUses.isCustom(name) || (session.defines(name) && !opaque)) {
        continue;
      }
      if (!lasting.contains(name) && uses.has(name, CHANGED) && isCertain(name)) {
        found.put(name, UNSET);
      } else {
        names.add(name);
      }
    }
    if (opaque) {
      names.addAll(ROLES);
      setInSession = query.query(SET_IN_SESSION);
    } else {
      names.removeIf(this::takeReported);
    }
    if (!names.isEmpty()) {
      values =
          query.query(
              server.access().hasSetConfig() ? VALUES : VALUES_WITHOUT_SET_CONFIG,
              array(names.stream()),
              array(lasting.stream().filter(this::isPlaceholder)));
    }
    return !names.isEmpty();
  }

  /**
   * Takes the value of a setting that the client is sure to have given one, if the server reports
   * it.
   */
  private boolean takeReported(String name) {
    if (!uses.has(name, ASSIGNED)
        || !isCertain(name)
        || uses.mayHave(name, RESET | RESET_UNSEEN)
        || ROLES.contains(name)) {
      return false;
    }
    for (Map.Entry<String, String> parameter : server.reported().asMap().entrySet()) {
      // Other bytes are in the client's encoding.
      if (parameter.getKey().equalsIgnoreCase(name)
          && !parameter.getValue().isEmpty()
          && Use.isAscii(parameter.getValue())) {
        found.put(name, parameter.getValue());
        return true;
      }
    }
    return false;
  }

  /** Records the answers in the session. A few cases need another round trip. */
  Future<Void> conclude() {
    List<String> doubtful = new ArrayList<>();
    for (String[] row : values) {
      if (row[1] != null) {
        String value = Sql.fromHex(row[1]);
        String own = ownValue(row[0], value, row[2] == null ? "" : Sql.fromHex(row[2]));
        found.put(row[0], own == null ? value : own);
        if (own == null) {
          doubtful.add(row[0]);
        }
      }
    }
    if (setInSession != null || doubtful.isEmpty()) {
      record(doubtful, setInSession == null ? List.of() : setInSession);
      return Future.succeededFuture();
    }
    InternalQuery query = new InternalQuery(server);
    List<String[]> rows = query.query(SET_IN_SESSION);
    return query.send().onSuccess(done -> record(doubtful, rows));
  }

  /** The value, {@link Parameters#UNSET}, or null if only pg_settings can tell. */
  private @Nullable String ownValue(String name, String value, String resetValue) {
    boolean mayBeReset = opaque || uses.mayHave(name, RESET | RESET_UNSEEN);
    if (uses.has(name, ASSIGNED) && isCertain(name) && !mayBeReset && !value.isEmpty()) {
      return value;
    }
    String startup = session.startup().get(name);
    boolean placeholder = isPlaceholder(name);
    String reset = placeholder ? resetValue : session.defaults().value(name);
    if (placeholder || ROLES.contains(name) || SettingUses.isCustom(name)) {
      // A reset that Carpool saw has been followed by the startup value.
      boolean unseen =
          ((opaque && (undone || !uses.has(name, ASSIGNED))) || uses.mayHave(name, RESET_UNSEEN))
              && !value.equals(session.settings().get(name));
      boolean fellBack =
          startup == null || (unseen && server.state.traits.resetValues().get(name) == null);
      return value.equals(reset) && fellBack ? UNSET : value;
    }
    if (!value.equals(reset)) {
      return !mayBeReset || (value.equals(startup) && !opaque) ? value : null;
    }
    boolean isReset = mayBeReset && startup == null && !uses.has(name, ASSIGNED) && isCertain(name);
    return isReset ? UNSET : null;
  }

  private void record(List<String> doubtful, List<String[]> inSession) {
    doubtful.forEach(name -> found.put(name, UNSET));
    for (String[] row : inSession) {
      if (session.defaults().isSettable(row[0]) && (opaque || doubtful.contains(row[0]))) {
        found.put(row[0], Sql.fromHex(row[1]));
      }
    }
    if (askedAll) {
      found
          .entrySet()
          .removeIf(entry -> entry.getValue().equals(UNSET) && isStrangers(entry.getKey()));
      server.state.traits.mayDefineOthers(
          session, group.customSettings.count(), ranData || uses.has(ANY, CHANGED));
      session.unseen.asked(server.state.tenure(), group.customSettings.count(), ranData);
    }
    if (!found.isEmpty()) {
      // On a connection that was opened with them, what has no value of its own has the startup
      // value.
      server
          .state
          .traits
          .resetValues()
          .asMap()
          .forEach((name, value) -> found.replace(name, UNSET, value));
      server.state.settingsAre(session.settingsWith(found));
      session.carry(found);
      group.pin(session, Pin.PRIVILEGED_SETTING, session.holdsPrivilegedSetting());
    }
  }

  /** Records whose a valueless setting is, if another client's SQL in data may have left it. */
  private boolean isStrangers(String name) {
    BackendTraits traits = server.state.traits;
    if (!traits.definesByData()
        || !SettingUses.isCustom(name)
        || session.defines(name)
        || uses.mayHave(name, CHANGED)
        || !traits.mayHaveOfStranger(group.customSettings.numberOf(name), session)) {
      return false;
    }
    if (ranData || session.unseen.hasDoubts()) {
      session.unseen.doubt(name);
      return false;
    }
    traits.define(name);
    return true;
  }

  /** Whether the client's own statements say exactly what became of a setting. */
  private boolean isCertain(String name) {
    return !opaque && !undone && !uses.mayHave(name, MAYBE);
  }

  private boolean isPlaceholder(String name) {
    return SettingUses.isCustom(name) && session.defaults().value(name) == null;
  }

  private String array(Stream<String> names) {
    return names
        .filter(name -> NAME.matcher(name).matches() && session.defaults().isSettable(name))
        .collect(Collectors.joining(",", "{", "}"));
  }
}
