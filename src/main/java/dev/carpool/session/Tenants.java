package dev.carpool.session;

import dev.carpool.sql.Analysis;
import dev.carpool.sql.SettingStatement;
import dev.carpool.sql.SettingStatement.Assignment;
import dev.carpool.sql.SettingUses;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Tells the tenants of one user apart, by role, search_path, custom settings and application_name.
 * A tenant is a number, the sum of a hash of each, so that a value for one transaction changes it
 * without a copy of the others. Two tenants with one number merely share a turn. Has no state.
 */
final class Tenants {
  private static final Set<String> NAMES =
      Set.of("role", "session_authorization", "search_path", "application_name");

  /** What application_name_add_host appends would make each client a tenant. */
  private static final Pattern CLIENTS_PORT = Pattern.compile("(\\.\\d+\\.\\d+|]):\\d+$");

  private Tenants() {}

  /**
   * What the request that opens a transaction adds, if it is SET ROLE, whose shape has the name.
   */
  static long change(@Nullable Analysis first) {
    return first != null
            && SettingStatement.mayBe(first)
            && first.settings().has("role", SettingUses.CHANGED)
        ? hash("role", first.shape())
        : 0;
  }

  static long of(Map<String, String> settings) {
    long tenant = 0;
    for (Map.Entry<String, String> setting : settings.entrySet()) {
      tenant += hash(setting.getKey(), setting.getValue());
    }
    return tenant;
  }

  /** What these values add to the number of a tenant with these settings. */
  static long change(Parameters settings, List<Assignment> assignments) {
    long change = 0;
    for (int i = 0; i < assignments.size(); i++) {
      String name = assignments.get(i).name();
      change += hash(name, assignments.get(i).value());
      change -= hash(name, settings.get(name, Parameters.UNSET));
    }
    return change;
  }

  private static long hash(String name, String value) {
    if (value.equals(Parameters.UNSET) || !(NAMES.contains(name) || SettingUses.isCustom(name))) {
      return 0;
    }
    boolean hasPort = name.equals("application_name") && value.indexOf(':') >= 0;
    String kept = hasPort ? CLIENTS_PORT.matcher(value).replaceFirst("$1") : value;
    long mixed = (((long) name.hashCode() << 32) + kept.hashCode()) * 0x9E3779B97F4A7C15L;
    return mixed ^ (mixed >>> 29);
  }
}
