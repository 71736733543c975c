package dev.carpool.config;

import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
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
  record Entry(String key, String value, String origin) {
    String says(String text) {
      return origin + ": " + key + " " + text;
    }

    ConfigException bad(String expected) {
      return new ConfigException(
          origin + ": bad value \"" + value + "\" for " + key + ": expected " + expected);
    }

    /** The value as C reads it, so that a leading zero means octal. */
    int number() {
      try {
        return Integer.decode(value);
      } catch (NumberFormatException e) {
        throw bad("a whole number");
      }
    }

    List<String> items() {
      return Type.names().items(value);
    }
  }

  private static final Set<String> SECTIONS = Set.of("pgbouncer", "databases", "users", "peers");

  /** PgBouncer gives every other key its default again at each [pgbouncer] line. */
  private static final Pattern HAS_NO_DEFAULT =
      Pattern.compile(
          "auth_(dbname|file|ident_file|ldap_options|user)|\\w+_tls13_ciphers|conffile|user|verbose");

  private static final int MAX_INCLUDE_DEPTH = 10;
  private static final Pattern SECTION = Pattern.compile("\\[([^]]*)]\\s*(?:[;#].*)?");
  private static final Pattern PAIR =
      Pattern.compile(
          "(?:\"((?:[^\"]|\"\")++)\"|'([^']++)'|([^\\s=\"']+))\\s*=\\s*(.*)", Pattern.DOTALL);
  private static final Pattern PARAMETER =
      Pattern.compile("\\G\\s*(\\w+)\\s*=\\s*(?:'((?:[^']|'')*+)'|(\\S*))");

  private final Map<String, Map<String, Entry>> sections = new LinkedHashMap<>();
  private final Path root;
  private final ImportReport report;
  private @Nullable String current;

  /** Reads the file and those that it includes. Blocks. */
  IniFile(Path file, ImportReport report) {
    root = file;
    this.report = report;
    include(file, 0);
  }

  /**
   * The file that an entry names. PgBouncer starts a relative path at its working directory, which
   * is taken to be this one if the file is there, and otherwise that of the ini.
   */
  Path locate(Entry entry) {
    Path path = Path.of(entry.value());
    if (path.isAbsolute()) {
      return path;
    }
    Path found =
        (Files.exists(path) ? path : root.resolveSibling(path)).toAbsolutePath().normalize();
    report.note(entry, "is relative, and taken to be " + found);
    return found;
  }

  /** A copy of a section's entries. Of a repeated key the last counts, as in PgBouncer. */
  Map<String, Entry> section(String name) {
    return new LinkedHashMap<>(sections.getOrDefault(name, Map.of()));
  }

  /** Splits an entry whose value is a connection string. */
  static IniKeys parameters(Entry entry) {
    Map<String, Entry> parameters = new LinkedHashMap<>();
    Matcher m = PARAMETER.matcher(entry.value());
    int end = 0;
    while (m.find()) {
      String value = m.group(2) != null ? m.group(2).replace("''", "'") : m.group(3);
      // A template's missing value makes one parameter swallow the next, which may be a password.
      if (value.isEmpty()
          || (m.group(3) != null && value.matches("'.*"))
          || (m.group().matches(".*=\\s+\\w+=.*") && m.group(3) != null)) {
        throw new ConfigException(
            entry.origin() + ": " + m.group(1) + " has no value, or an open quote");
      }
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
    return new IniKeys(parameters, entry.origin());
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
        Path included =
            locate(new Entry("%include", line.substring("%include".length()).strip(), origin));
        if (!Files.isReadable(included) || Files.isDirectory(included)) {
          throw new ConfigException(origin + ": cannot read " + included);
        }
        include(included, depth + 1);
      } else if (section.matches()) {
        begin(section.group(1).strip().toLowerCase(Locale.ROOT), origin);
      } else if (current != null && pair.matches()) {
        String key =
            pair.group(1) != null
                ? pair.group(1).replace("\"\"", "\"")
                : Objects.requireNonNullElse(pair.group(2), pair.group(3));
        key = current.equals("pgbouncer") ? key.toLowerCase(Locale.ROOT) : key;
        Objects.requireNonNull(sections.get(current))
            .put(key, new Entry(key, pair.group(4), origin));
      } else {
        // The line is not quoted, since it may hold a password.
        throw new ConfigException(
            origin + ": expected " + (current == null ? "a [section]" : "key = value"));
      }
    }
  }

  private void begin(String section, String origin) {
    if (!SECTIONS.contains(section)) {
      throw new ConfigException(origin + ": expected [pgbouncer], [databases], [users] or [peers]");
    }
    current = section;
    Map<String, Entry> earlier = sections.computeIfAbsent(section, first -> new LinkedHashMap<>());
    for (Entry entry : List.copyOf(earlier.values())) {
      if (section.equals("pgbouncer") && !HAS_NO_DEFAULT.matcher(entry.key()).matches()) {
        earlier.remove(entry.key());
        report.note(entry, "has no effect: PgBouncer forgets it at the [pgbouncer] of " + origin);
      }
    }
  }
}
