package dev.carpool.routing;

import dev.carpool.sql.SettingUses;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;

/**
 * The names of the custom settings that a pool has seen in any SQL. PostgreSQL cannot list them, so
 * these are the ones to ask about after code that was not read. Belongs to the pool's event loop.
 */
public final class CustomSettings {
  private static final int MAX_NAMES = 1000;

  private final Map<String, Integer> names = new LinkedHashMap<>();
  private final SettingUses resetLate = new SettingUses();
  private final Consumer<String> learner = this::add;

  public void learn(SettingUses uses) {
    uses.forEach(SettingUses.CHANGED | SettingUses.READ, learner);
  }

  /** Records a startup value that some statement may have reset in the middle of a transaction. */
  public void noteResetLate(String name) {
    resetLate.add(name, SettingUses.RESET_UNSEEN);
  }

  /** The startup values that were reset so, which later transactions may do again. */
  SettingUses resetLate() {
    return resetLate;
  }

  /** The names in the order in which they were seen. None is ever removed. */
  public Set<String> names() {
    return Collections.unmodifiableSet(names.keySet());
  }

  /** How many were seen before this one. */
  public int numberOf(String name) {
    return names.getOrDefault(name, names.size());
  }

  public int count() {
    return names.size();
  }

  private void add(String name) {
    if (SettingUses.isCustom(name) && names.size() < MAX_NAMES) {
      names.putIfAbsent(name, names.size());
    }
  }
}
