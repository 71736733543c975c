package dev.carpool.config;

import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** The syntax of pgbouncer.ini: sections, {@code %include} and connection strings. */
final class IniFile {
  /** A key and its value, with the file and line they came from. */
  record Entry(String key, String value, String origin) {}

  private static final int MAX_INCLUDE_DEPTH = 10;
  private static final Pattern SECTION = Pattern.compile("\\[([^]]*)]\\s*(?:[;#].*)?");
  private static final Pattern PAIR =
      Pattern.compile("(?:\"((?:[^\"]|\"\")++)\"|([^\\s=\"]+))\\s*=\\s*(.*)", Pattern.DOTALL);
  private static final Pattern PARAMETER =
      Pattern.compile("\\G\\s*(\\w+)\\s*=\\s*(?:'((?:[^']|'')*+)'|(\\S*))");

  private final Map<String, Map<String, Entry>> sections = new LinkedHashMap<>();
  private @Nullable String current;

  /** Reads the file and those that it includes. Blocks. */
  IniFile(Path file) {
    include(file, 0);
  }

  Set<String> sectionNames() {
    return sections.keySet();
  }

  /** A copy of a section's entries. Of a repeated key the last counts, as in PgBouncer. */
  Map<String, Entry> section(String name) {
    return new LinkedHashMap<>(sections.getOrDefault(name, Map.of()));
  }

  /** Splits an entry whose value is a connection string. */
  static Map<String, Entry> parameters(Entry entry) {
    Map<String, Entry> parameters = new LinkedHashMap<>();
    Matcher m = PARAMETER.matcher(entry.value());
    int end = 0;
    while (m.find()) {
      String value = m.group(2) != null ? m.group(2).replace("''", "'") : m.group(3);
      parameters.put(m.group(1), new Entry(m.group(1), value, entry.origin()));
      end = m.end();
    }
    if (end < entry.value().length()) {
      throw new ConfigException(
          entry.origin()
              + ": expected only key=value pairs after \""
              + entry.key()
              + " =\": put a value with spaces in single quotes, and a comment on a line of its"
              + " own");
    }
    return parameters;
  }

  private void include(Path file, int depth) {
    String text = new String(ConfigLoader.read(file), StandardCharsets.UTF_8);
    if (text.indexOf(0) >= 0) {
      throw new ConfigException(file + ": not UTF-8 text");
    }
    int number = 0;
    for (String raw : text.replaceFirst("^\uFEFF", "").lines().toList()) {
      number++;
      String origin = file + ", line " + number;
      String line = raw.strip();
      if (line.isEmpty() || line.startsWith(";") || line.startsWith("#")) {
        continue;
      }
      if (line.indexOf('\uFFFD') >= 0) {
        throw new ConfigException(origin + ": not UTF-8 text");
      }
      if (line.indexOf('\u00A0') >= 0) {
        throw new ConfigException(origin + ": a no-break space (U+00A0) is not a space");
      }
      Matcher section = SECTION.matcher(line);
      Matcher pair = PAIR.matcher(line);
      if (line.startsWith("%include")) {
        if (depth == MAX_INCLUDE_DEPTH) {
          throw new ConfigException(origin + ": %include is nested too deeply");
        }
        include(file.resolveSibling(line.substring("%include".length()).strip()), depth + 1);
      } else if (section.matches()) {
        current = section.group(1).strip().toLowerCase(Locale.ROOT);
        sections.putIfAbsent(current, new LinkedHashMap<>());
      } else if (current != null && pair.matches()) {
        String key = pair.group(1) != null ? pair.group(1).replace("\"\"", "\"") : pair.group(2);
        Objects.requireNonNull(sections.get(current))
            .put(key, new Entry(key, pair.group(3), origin));
      } else {
        // The line is not quoted, since it may hold a password.
        throw new ConfigException(
            origin + ": expected " + (current == null ? "a [section]" : "key = value"));
      }
    }
  }
}
