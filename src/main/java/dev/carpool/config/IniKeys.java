package dev.carpool.config;

import dev.carpool.config.IniFile.Entry;
import java.util.Collection;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/**
 * The keys of [pgbouncer], or the parameters of one connection string. It remembers which were
 * asked for, so that none is dropped in silence.
 */
final class IniKeys {
  private final Map<String, Entry> entries;
  private final String origin;
  private final Set<String> asked = new HashSet<>();

  /** {@code origin} is the place that defaults are ascribed to. */
  IniKeys(Map<String, Entry> entries, String origin) {
    this.entries = new LinkedHashMap<>(entries);
    this.origin = origin;
  }

  /** The key, unless it is absent or has an empty value. */
  Optional<Entry> take(String key) {
    asked.add(key);
    return Optional.ofNullable(entries.get(key)).filter(entry -> !entry.value().isEmpty());
  }

  /** The key, or else PgBouncer's default for it. */
  Entry take(String key, String fallback) {
    asked.add(key);
    return entries.getOrDefault(key, new Entry(key, fallback, origin));
  }

  void ignore(Collection<String> keys) {
    asked.addAll(keys);
  }

  /** Makes a problem of each key that nobody has asked for. */
  void finish(ImportReport report) {
    for (Entry entry : List.copyOf(entries.values())) {
      if (!asked.contains(entry.key())) {
        report.problem(
            entry,
            "is unknown here to PgBouncer 1.25; the nearest key is "
                + Spelling.nearest(entry.key(), asked));
      }
    }
  }
}
