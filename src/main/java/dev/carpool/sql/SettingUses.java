package dev.carpool.sql;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * The settings that some SQL names, in lower case, and what it may do to each. Once it has been
 * handed on, nobody adds to it.
 */
public final class SettingUses {
  public static final SettingUses NONE = new SettingUses();

  /** Stands for names that cannot be read. */
  public static final String ANY = "*";

  /** Changes it, if only until the transaction ends. That defines a custom setting for good. */
  public static final int CHANGED = 1;

  /** The change outlives the transaction. */
  public static final int LASTING = 1 << 1;

  /** Gives it a lasting value. */
  public static final int ASSIGNED = 1 << 2;

  /** Takes its lasting value away. */
  public static final int RESET = 1 << 3;

  /** Resets it other than by a statement of the client's, which Carpool could follow. */
  public static final int RESET_UNSEEN = 1 << 4;

  /** The change may not happen even if the statement succeeds. */
  public static final int MAYBE = 1 << 5;

  /** Changes it before anything else runs that could read it. */
  public static final int FIRST = 1 << 6;

  /** Reads a custom setting. */
  public static final int READ = 1 << 7;

  /** A {@link #RESET_UNSEEN} that is spelled out, and not just a value that may be NULL. */
  public static final int RESET_SPELLED = 1 << 8;

  private static final int MAX_NAMES = 1000;

  private final Map<String, Integer> uses = new LinkedHashMap<>(0);
  private int all;

  public static boolean isCustom(String name) {
    return name.indexOf('.') > 0;
  }

  /** Adds uses of a name. Past a bound, names count as {@link #ANY}. */
  public void add(String name, int bits) {
    all |= bits;
    uses.merge(
        uses.size() < MAX_NAMES || uses.containsKey(name) ? name : ANY, bits, (a, b) -> a | b);
  }

  /** Adds another's uses, with further bits for those that are changes. */
  public void addAll(SettingUses other, int more) {
    if (other.all != 0) {
      other.uses.forEach((name, bits) -> add(name, (bits & CHANGED) == 0 ? bits : bits | more));
    }
  }

  /** Whether any name has one of these uses. */
  public boolean has(int bits) {
    return (all & bits) != 0;
  }

  public boolean has(String name, int bits) {
    return has(bits) && (uses.getOrDefault(name, 0) & bits) != 0;
  }

  /** Whether this name, or one that cannot be read, has one of these uses. */
  public boolean mayHave(String name, int bits) {
    return has(name, bits) || has(ANY, bits);
  }

  /** Whether every name with one of these uses passes a test. */
  public boolean allMatch(int bits, Predicate<String> test) {
    if (has(bits)) {
      for (Map.Entry<String, Integer> use : uses.entrySet()) {
        if ((use.getValue() & bits) != 0 && !test.test(use.getKey())) {
          return false;
        }
      }
    }
    return true;
  }

  /** Gives an action every name with one of these uses, even {@link #ANY}. */
  public void forEach(int bits, Consumer<String> action) {
    if (has(bits)) {
      for (Map.Entry<String, Integer> use : uses.entrySet()) {
        if ((use.getValue() & bits) != 0) {
          action.accept(use.getKey());
        }
      }
    }
  }

  /** The names, without {@link #ANY}, that have one of these uses. */
  public List<String> names(int bits) {
    return uses.keySet().stream().filter(name -> has(name, bits) && !name.equals(ANY)).toList();
  }

  public int size() {
    return uses.size();
  }

  /** This, or the one empty instance. */
  public SettingUses orNone() {
    return all == 0 ? NONE : this;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof SettingUses that && uses.equals(that.uses);
  }

  @Override
  public int hashCode() {
    return uses.hashCode();
  }

  /** Whether names may come to be looked for in other schemas. */
  public boolean mayChangePath() {
    return mayHave("search_path", CHANGED | LASTING) || mayHave("role", CHANGED | LASTING);
  }
}
