package dev.carpool.config;

import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.Locale;

/** Finds the name that a misspelling was meant to be. */
public final class Spelling {
  private Spelling() {}

  /**
   * The candidate that is the fewest edits away, ignoring case and taking hyphens as underscores.
   */
  public static String nearest(String typed, Collection<String> candidates) {
    String word = typed.toLowerCase(Locale.ROOT).replace('-', '_');
    return Collections.min(
        candidates, // "pool_size" means max_pool_size, though pool_mode is closer.
        Comparator.comparing((String name) -> !name.contains(word))
            .thenComparingInt(name -> distance(word, name.replace('-', '_'))));
  }

  /** The Levenshtein distance. */
  static int distance(String a, String b) {
    int[] row = new int[b.length() + 1];
    Arrays.setAll(row, j -> j);
    for (int i = 1; i <= a.length(); i++) {
      int diagonal = row[0];
      row[0] = i;
      for (int j = 1; j <= b.length(); j++) {
        int replace = diagonal + (a.charAt(i - 1) == b.charAt(j - 1) ? 0 : 1);
        diagonal = row[j];
        row[j] = Math.min(replace, Math.min(row[j], row[j - 1]) + 1);
      }
    }
    return row[b.length()];
  }
}
