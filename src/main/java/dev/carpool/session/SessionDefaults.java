package dev.carpool.session;

import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * What a new session of one database and user starts with. Connections opened under the same role
 * and database defaults share one instance. Belongs to one event loop.
 */
public final class SessionDefaults {
  private final Set<String> roleDefaults;
  private final Set<String> privileged;
  private Map<String, String> values;
  private Parameters reported;
  private LoginTrigger loginTrigger = LoginTrigger.NONE;
  private CatalogAccess access = CatalogAccess.FULL;

  /**
   * Describes a session that has just logged in.
   *
   * @param values every setting that a session may change, by lower-case name
   * @param roleDefaults the names set by ALTER ROLE or ALTER DATABASE
   * @param privileged the names that the login role may not set
   * @param reported the parameters reported at login
   */
  public SessionDefaults(
      Map<String, String> values,
      Set<String> roleDefaults,
      Set<String> privileged,
      Parameters reported) {
    this.values = Map.copyOf(values);
    this.roleDefaults = Set.copyOf(roleDefaults);
    this.privileged = Set.copyOf(privileged);
    this.reported = reported;
  }

  /** Adds what else was found on the connection, before this is handed on. */
  public SessionDefaults with(LoginTrigger trigger, CatalogAccess allowed) {
    loginTrigger = trigger;
    access = allowed;
    return this;
  }

  public LoginTrigger loginTrigger() {
    return loginTrigger;
  }

  public CatalogAccess access() {
    return access;
  }

  public @Nullable String value(String name) {
    return values.get(name);
  }

  /** Whether a session can hold a value of its own for this name. */
  public boolean isSettable(String name) {
    return values.containsKey(name) || name.indexOf('.') > 0;
  }

  public boolean isPrivileged(String name) {
    return privileged.contains(name);
  }

  public Parameters reported() {
    return reported;
  }

  public Set<String> roleDefaults() {
    return roleDefaults;
  }

  /** The first of these settings, or of the role's, that another server has otherwise, if any. */
  public @Nullable String differenceFrom(SessionDefaults other, List<String> names) {
    if (!loginTrigger.equals(other.loginTrigger)) {
      return "what a login trigger sets";
    }
    for (Collection<String> some : List.of(names, roleDefaults, other.roleDefaults)) {
      for (String name : some) {
        if (!Objects.equals(value(name), other.value(name))) {
          return name;
        }
      }
    }
    return null;
  }

  /**
   * Takes on a later login's values if it had the same role defaults. Any other difference comes
   * from the server's config file, and so reaches open sessions too.
   */
  public boolean absorb(SessionDefaults later) {
    boolean same =
        roleDefaults.equals(later.roleDefaults)
            && privileged.isEmpty() == later.privileged.isEmpty()
            && access.equals(later.access)
            && loginTrigger.equals(later.loginTrigger)
            && roleDefaults.stream()
                .allMatch(name -> values.getOrDefault(name, "").equals(later.values.get(name)));
    if (same) {
      values = later.values;
      reported = later.reported;
    }
    return same;
  }
}
