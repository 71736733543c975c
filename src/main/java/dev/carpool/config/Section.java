package dev.carpool.config;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;

/** The keys that were given at the top level, or in one database, user or listener. Immutable. */
public final class Section {
  static final Section EMPTY = new Section(Map.of());

  private final Map<Setting<?>, Value<?>> values;

  Section(Map<Setting<?>, Value<?>> values) {
    this.values = Collections.unmodifiableMap(new LinkedHashMap<>(values));
  }

  /** Whether the key was given here. */
  public boolean has(Setting<?> setting) {
    return values.containsKey(setting);
  }

  /** The value given here, else the key's default. */
  public <T> T get(Setting<T> setting) {
    return value(setting).parsed();
  }

  @SuppressWarnings("unchecked") // Each value was parsed by the setting that it is filed under.
  <T> Value<T> value(Setting<T> setting) {
    return (Value<T>) values.getOrDefault(setting, setting.fallback());
  }

  Set<Setting<?>> keys() {
    return values.keySet();
  }

  /** This section with another's keys laid over it. */
  Section with(Section overrides) {
    if (overrides.values.isEmpty()) {
      return this;
    }
    Map<Setting<?>, Value<?>> merged = new LinkedHashMap<>(values);
    merged.putAll(overrides.values);
    return new Section(merged);
  }

  /** This section with one key as it is in another. */
  Section with(Setting<?> setting, Section source) {
    return with(new Section(Map.of(setting, source.value(setting))));
  }
}
