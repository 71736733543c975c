package dev.carpool.config;

import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Pattern;

/**
 * The value of {@code session_settings} in one place. Immutable.
 *
 * @param values by lower-case name; an empty one takes away what would be inherited
 */
record SessionSettings(Map<String, Optional<String>> values) {
  static final Type<SessionSettings> TYPE =
      new Type<>(
          "NAME=VALUE,...", "a map of PostgreSQL's settings", true, (items, base) -> parse(items));

  private static final Pattern NAME = Pattern.compile("[a-z_][\\w$]*+(?:\\.[a-z_][\\w$]*+)*+");

  /** In a startup packet these are not settings. */
  private static final Pattern RESERVED =
      Pattern.compile("user|database|options|replication|_pq_\\..*");

  /** Cuts the text of a flag only at a comma before a name, as values have commas of their own. */
  static List<String> items(String text) {
    return Arrays.stream(text.split(",(?=\\s*[\\w.]+=)", -1))
        .map(String::strip)
        .filter(item -> !item.isEmpty())
        .toList();
  }

  /** Reads items of the forms {@code name=value} and {@code name}. */
  private static SessionSettings parse(List<String> items) {
    Map<String, Optional<String>> values = new LinkedHashMap<>();
    for (String item : items) {
      String[] parts = item.split("=", 2);
      String name = parts[0].toLowerCase(Locale.ROOT);
      if (!NAME.matcher(name).matches() || item.indexOf(0) >= 0) {
        throw new IllegalArgumentException("expected settings' names, each with a value");
      }
      if (RESERVED.matcher(name).matches()) {
        throw new IllegalArgumentException(name + " is not a setting");
      }
      if (values.put(name, Arrays.stream(parts).skip(1).findFirst()) != null) {
        throw new IllegalArgumentException(name + " is given twice");
      }
    }
    return new SessionSettings(Collections.unmodifiableMap(values));
  }

  /** Lays these over the inherited ones. */
  void applyTo(Map<String, String> inherited) {
    values.forEach((name, value) -> inherited.compute(name, (same, old) -> value.orElse(null)));
  }
}
