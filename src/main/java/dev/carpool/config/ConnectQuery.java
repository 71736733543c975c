package dev.carpool.config;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.carpool.sql.SettingStatement;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reads the settings out of PgBouncer's {@code connect_query}. */
final class ConnectQuery {
  private static final Pattern STATEMENT =
      Pattern.compile("(?:[^;'\"]++|'[^']*+'|\"[^\"]*+\"|['\"])++");
  private static final String CHARACTERISTICS =
      "(?i)set\\s+session\\s+characteristics\\s+as\\s+transaction\\s+";
  private static final Pattern MODE =
      Pattern.compile(
          "\\G(?:read (only|write)|isolation level (serializable|repeatable read|read (?:un)?committed))[, ]*");

  /** SQL's own spellings of SET, and the setting that each is for. */
  private static final Map<String, String> SPELLINGS =
      Map.of(
          "time\\s+zone",
          "timezone",
          "role",
          "role",
          "schema",
          "search_path",
          "names",
          "client_encoding");

  private ConnectQuery() {}

  /** The settings that it makes, unless it does anything else or cannot be read for sure. */
  static Optional<Map<String, String>> settings(String sql) {
    Map<String, String> settings = new LinkedHashMap<>();
    return statements(sql).stream().allMatch(statement -> read(statement, settings))
        ? Optional.of(settings)
        : Optional.empty();
  }

  static List<String> statements(String sql) {
    return STATEMENT
        .matcher(sql)
        .results()
        .map(MatchResult::group)
        .map(String::strip)
        .filter(statement -> !statement.isEmpty())
        .toList();
  }

  private static boolean read(String statement, Map<String, String> into) {
    if (statement.matches("(?i)select\\s+\\d+")) {
      return true;
    }
    if (statement.matches(CHARACTERISTICS + ".*")) {
      return modes(statement.replaceFirst(CHARACTERISTICS, ""), into);
    }
    String plain = statement;
    for (Map.Entry<String, String> spelling : SPELLINGS.entrySet()) {
      plain =
          plain.replaceFirst(
              "(?i)^set\\s+(?:session\\s+)?" + spelling.getKey() + "\\s++(?!=|to\\b|local$)",
              "set " + spelling.getValue() + " = ");
    }
    // The parser takes neither reserved words, nor signs and fractions, as values.
    plain =
        plain.replaceFirst(
            "(?i)^(set\\s[^'\"]*(?:=|\\sto\\s))\\s*(on|true|false|-?[\\d.]+)$", "$1'$2'");
    SettingStatement set = SettingStatement.read(plain.getBytes(UTF_8), List.of());
    if (set == null) {
      return false;
    }
    set.assignments().stream()
        .filter(one -> !one.local())
        .forEach(one -> into.put(one.name(), one.value()));
    return true;
  }

  private static boolean modes(String text, Map<String, String> into) {
    String words = text.toLowerCase(Locale.ROOT).replaceAll("\\s+", " ");
    Matcher mode = MODE.matcher(words);
    int end = 0;
    while (mode.find()) {
      if (mode.group(1) != null) {
        into.put("default_transaction_read_only", mode.group(1).equals("only") ? "on" : "off");
      } else {
        into.put("default_transaction_isolation", mode.group(2));
      }
      end = mode.end();
    }
    return end == words.length();
  }
}
