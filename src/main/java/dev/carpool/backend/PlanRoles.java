package dev.carpool.backend;

import java.util.HashSet;
import java.util.Set;

/** The roles under which one backend's routines may have made plans. Belongs to its event loop. */
public final class PlanRoles {
  /** Stands for the role that a transaction begins with, which a restore looks after. */
  public static final String OF_SESSION = "";

  public static final int MAX_ROLES = 32;

  private final Set<String> roles = new HashSet<>(0);

  /**
   * Records a role. Past the bound there are more than any client lists, so the rest make no
   * difference.
   */
  public void add(String role) {
    if (roles.size() <= MAX_ROLES + 1) {
      roles.add(role);
    }
  }

  public boolean areAmong(Set<String> these, String orThis) {
    for (String role : roles) {
      if (!role.equals(orThis) && !these.contains(role)) {
        return false;
      }
    }
    return true;
  }

  void clear() {
    roles.clear();
  }
}
