package dev.carpool.sql;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.reflect.Field;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;

/** Makes and describes analyses for tests. */
public final class Analyses {
  /** PostgreSQL's default settings. */
  public static final Dialect USUAL = new Dialect(true, "UTF8");

  private static final Map<Integer, String> EFFECT_NAMES = effectNames();

  private Analyses() {}

  /** Analyzes a text with an empty cache. */
  public static Analysis analyze(String sql) {
    byte[] text = sql.getBytes(UTF_8);
    return new Analyzer(bytes -> {}).analyze(text, 0, text.length, USUAL);
  }

  /** Returns the names of {@link Effects} bits, lowest first and joined by '|', or "NONE". */
  public static String describe(int effects) {
    return effects == 0
        ? "NONE"
        : EFFECT_NAMES.entrySet().stream()
            .filter(bit -> (effects & bit.getKey()) != 0)
            .map(Map.Entry::getValue)
            .collect(Collectors.joining("|"));
  }

  private static Map<Integer, String> effectNames() {
    Map<Integer, String> names = new TreeMap<>(Integer::compareUnsigned);
    try {
      for (Field field : Effects.class.getFields()) {
        if (field.get(null) instanceof Integer bit && Integer.bitCount(bit) == 1) {
          names.put(bit, field.getName());
        }
      }
    } catch (IllegalAccessException e) {
      throw new LinkageError(e.getMessage(), e);
    }
    return names;
  }
}
