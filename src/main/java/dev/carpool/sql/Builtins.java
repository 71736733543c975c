package dev.carpool.sql;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Set;

/** What PostgreSQL's own functions and views do, by name. Safe on any thread. */
public final class Builtins {
  /** The {@link Effects} of each function in builtins.txt. */
  static final Map<String, Integer> FUNCTIONS = load();

  /** The words that are not names unless they are quoted or follow a dot, in every version. */
  static final Set<String> RESERVED =
      Set.of(
          """
          all analyse analyze and any array as asc asymmetric both case cast check collate column \
          constraint create current_catalog current_date current_role current_time \
          current_timestamp current_user default deferrable desc distinct do else end except false \
          fetch for foreign from grant group having in initially intersect into lateral leading \
          limit localtime localtimestamp not null offset on only or order placing primary \
          references returning select session_user some symmetric table then to trailing true \
          union unique user using variadic when where window with\
          """
              .split(" ", -1));

  private Builtins() {}

  /** Returns whether {@link #function} knows all that this function does. */
  public static boolean isListed(String name) {
    return FUNCTIONS.containsKey(name) || name.startsWith("pg_stat_get_");
  }

  /** Returns the known effects of calling a function with arguments that cannot be read. */
  public static int function(String name) {
    return FUNCTIONS.getOrDefault(name, name.startsWith("pg_stat_") ? Effects.UNSHAREABLE : 0);
  }

  /** Returns the known effects of using a relation. */
  public static int relation(Use use, String name) {
    return switch (name) {
      case "pg_settings" ->
          use == Use.READ ? Effects.UNSHAREABLE : Effects.OPAQUE | Effects.SETS_PARSE;
      case "pg_prepared_statements" -> Effects.READS_PREPARED;
      case "pg_locks", "pg_cursors" -> Effects.UNSHAREABLE;
      default -> name.startsWith("pg_stat_") ? Effects.UNSHAREABLE : 0;
    };
  }

  private static Map<String, Integer> load() {
    String table;
    try (InputStream in = Builtins.class.getResourceAsStream("builtins.txt")) {
      table = new String(Objects.requireNonNull(in).readAllBytes(), US_ASCII);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    Map<String, Integer> functions = new HashMap<>();
    for (String line : table.replace("\n  ", " ").lines().toList()) {
      if (!line.isEmpty() && !line.startsWith("#")) {
        String[] sides = line.split(": ", 2);
        int effects = 0;
        for (String effect : sides[0].split(" ", -1)) {
          effects |= effectNamed(effect);
        }
        for (String name : sides[1].split(" ", -1)) {
          functions.put(name, effects);
        }
      }
    }
    return Map.copyOf(functions);
  }

  private static int effectNamed(String name) {
    try {
      return name.equals("NONE") ? 0 : Effects.class.getField(name).getInt(null);
    } catch (ReflectiveOperationException e) {
      throw new IllegalArgumentException("no effect is named " + name, e);
    }
  }
}
