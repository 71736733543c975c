package dev.carpool.protocol;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayList;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Predicate;

/** Works out the settings that a StartupMessage asks for. All strings are wire strings. */
public final class StartupSettings {
  /** The server's switches that are short for a setting which a session may change. */
  private static final Map<Character, String> SHORTHANDS =
      Map.of('c', "", '-', "", 'S', "work_mem");

  private static final List<String> DATE_STYLES = List.of("iso", "sql", "postgres", "german");
  private static final List<String> DATE_ORDERS =
      List.of("ymd", "dmy", "mdy", "noneuro", "euro", "us", "german");

  private StartupSettings() {}

  /**
   * The settings in the order in which PostgreSQL applies them, under lower-case names: the
   * configured ones, {@code options}, and the rest. Throws the {@link PgError} to answer with.
   *
   * @param configured as text
   * @param keptOptions what counts in {@code options} although that is ignored
   */
  public static Map<String, String> of(
      StartupPacket.Startup startup,
      Map<String, String> configured,
      Predicate<String> ignored,
      List<String> keptOptions) {
    Map<String, String> asked = new LinkedHashMap<>();
    if (!ignored.test("options") || !keptOptions.isEmpty()) {
      readSwitches(split(startup.options()).iterator(), asked);
    }
    if (ignored.test("options")) {
      asked.keySet().retainAll(keptOptions);
    }
    startup.settings().forEach(setting -> put(asked, setting.getKey(), setting.getValue()));
    asked.keySet().removeIf(ignored);
    if (configured.isEmpty()) {
      return asked;
    }
    Map<String, String> settings = new LinkedHashMap<>();
    configured.forEach(
        (name, text) -> put(settings, name, new String(text.getBytes(UTF_8), ISO_8859_1)));
    asked.forEach((name, value) -> put(settings, name, value));
    return settings;
  }

  private static void readSwitches(Iterator<String> words, Map<String, String> settings) {
    while (words.hasNext()) {
      String word = words.next();
      if (word.equals("-e")) {
        put(settings, "datestyle", "euro");
        continue;
      }
      if (word.equals("--") && !words.hasNext()) {
        return;
      }
      String shorthand =
          word.length() > 1 && word.charAt(0) == '-' ? SHORTHANDS.get(word.charAt(1)) : null;
      if (shorthand == null || word.equals("--") || (word.length() == 2 && !words.hasNext())) {
        throw PgError.fatal(
                SqlState.SYNTAX_ERROR, "invalid command-line argument for server process: " + word)
            .withHint("Write each setting in options as -c name=value.");
      }
      String argument = word.length() > 2 ? word.substring(2) : words.next();
      int equals = argument.indexOf('=');
      if (!shorthand.isEmpty()) {
        put(settings, shorthand, argument);
      } else if (equals < 0) {
        throw PgError.fatal(
            SqlState.SYNTAX_ERROR,
            (word.charAt(1) == '-' ? "--" : "-c ") + argument + " requires a value");
      } else {
        put(
            settings,
            argument.substring(0, equals).replace('-', '_'),
            argument.substring(equals + 1));
      }
    }
  }

  /** Splits at white space; a backslash makes the next character literal. */
  private static List<String> split(String options) {
    List<String> words = new ArrayList<>();
    StringBuilder word = new StringBuilder();
    boolean escaped = false;
    for (int i = 0; i < options.length(); i++) {
      char c = options.charAt(i);
      if (!escaped && (c == ' ' || (c >= '\t' && c <= '\r'))) {
        words.add(word.toString());
        word.setLength(0);
      } else if (!escaped && c == '\\') {
        escaped = true;
      } else {
        escaped = false;
        word.append(c);
      }
    }
    words.add(word.toString());
    words.removeIf(String::isEmpty);
    return words;
  }

  private static void put(Map<String, String> settings, String name, String value) {
    // Only ASCII folds: other chars are the bytes of a multi-byte character.
    char[] folded = name.toCharArray();
    for (int i = 0; i < folded.length; i++) {
      if (folded[i] >= 'A' && folded[i] <= 'Z') {
        folded[i] = Character.toLowerCase(folded[i]);
      }
    }
    String key = new String(folded);
    // Passed on in a startup packet, these would stop being settings.
    if (key.matches("(?s)|user|database|options|replication|_pq_\\..*")) {
      throw PgError.fatal(
          SqlState.UNDEFINED_OBJECT, "unrecognized configuration parameter \"" + key + "\"");
    }
    String earlier = settings.remove(key);
    // DateStyle has two halves, and a value that names one keeps the other.
    settings.put(
        key, key.equals("datestyle") && earlier != null ? dateStyle(earlier, value) : value);
  }

  private static String dateStyle(String earlier, String later) {
    String first = earlier.toLowerCase(Locale.ROOT);
    String second = later.toLowerCase(Locale.ROOT);
    StringBuilder merged = new StringBuilder(later);
    // German alone also sets the order.
    for (List<String> half : List.of(DATE_STYLES, DATE_ORDERS)) {
      if (!second.contains("default") && half.stream().noneMatch(second::contains)) {
        half.stream()
            .filter(first::contains)
            .findFirst()
            .map(word -> half == DATE_ORDERS && word.equals("german") ? "dmy" : word)
            .ifPresent(word -> merged.append(',').append(word));
      }
    }
    return merged.toString();
  }
}
