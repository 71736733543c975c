package dev.carpool.session;

import dev.carpool.sql.Dialect;
import dev.carpool.sql.Effects;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;

/**
 * The settings under which a statement is parsed.
 *
 * @param literals the settings that fix the meaning of literals once and for all at Parse
 * @param searchPath PostgreSQL parses again when this changes, so it only keeps plans apart
 */
public record ParseContext(Map<String, String> literals, String searchPath, Dialect dialect) {
  /** This context with other values of the settings that literals depend on. */
  public ParseContext withLiterals(Map<String, String> values) {
    return new ParseContext(values, searchPath, dialect);
  }

  /** Reported parameters are current even inside a transaction, so they win. */
  static ParseContext of(SessionDefaults defaults, Parameters settings, Parameters reported) {
    Map<String, String> literals = new TreeMap<>();
    for (String name : Effects.PARSE_SETTINGS) {
      String value = settings.asMap().getOrDefault(name, defaults.value(name));
      if (value != null) {
        literals.put(name, value);
      }
    }
    reported
        .asMap()
        .forEach((name, value) -> literals.replace(name.toLowerCase(Locale.ROOT), value));
    return new ParseContext(
        literals,
        settings.get("search_path", ""),
        new Dialect(
            !"off".equals(literals.get("standard_conforming_strings")),
            reported.get("client_encoding", "UTF8")));
  }
}
