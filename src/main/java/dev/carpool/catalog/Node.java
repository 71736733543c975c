package dev.carpool.catalog;

import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.sql.Flow;
import dev.carpool.sql.SettingUses;
import dev.carpool.sql.Use;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;

/**
 * What one use of one name does by itself, and the names that it leads to. Immutable.
 *
 * @param marks {@link Ties}, and bits that matter only on the way to a {@link Reach}
 * @param copies how many schemas have a routine, or a declared type, of this name
 * @param layout as in {@link Reach}, like {@code fixedTypes} and {@code paths}
 */
record Node(
    int effects,
    int marks,
    SettingUses settings,
    List<Long> sequences,
    List<String> names,
    List<Analysis> quoted,
    int copies,
    long layout,
    Map<String, String> fixedTypes,
    Set<String> paths) {

  /** A routine is marked IMMUTABLE, so that the planner replaces its call by its result. */
  static final int FOLDS = 1;

  /** A routine reads a table, a setting, the role or the clock. */
  static final int READS_CONTEXT = 1 << 1;

  /** Some of the code that it reaches was not read. */
  private static final int PARTIAL = 1 << 2;

  /** A routine runs, with all that it calls, under a role of its own. */
  static final int CHANGES_ROLE = 1 << 3;

  /** A routine's plans may check USAGE of a schema, once, under the role that calls it first. */
  static final int CHECKS_CALLER = 1 << 4;

  /** The server keeps its facts from the role, so that it may lead to any code. */
  static final int HIDDEN = 1 << 5;

  /** More than this are not worth asking about after each statement. */
  static final int MAX_SEQUENCES = 64;

  /** Settings that a routine may set for its call, unseen by the reads that share its batch. */
  private static final Pattern PRIVATE_SETTING =
      Pattern.compile(
          "search_path|row_security|work_mem|jit|plan_cache_mode|enable_\\w+|\\w+_cost");

  static final Node NOTHING =
      new Node(0, 0, SettingUses.NONE, List.of(), List.of(), List.of(), 0, 0, Map.of(), Set.of());

  /** Returns the value in an entry of a routine's SET clause. */
  static String valueOf(String entry) {
    return entry.substring(entry.indexOf('=') + 1);
  }

  /** Returns roughly how many bytes this retains, with its place in a cache. */
  int weight() {
    return 200
        + 80 * (settings.size() + sequences.size() + names.size() + paths.size())
        + fixedTypes.values().stream().mapToInt(String::length).sum()
        + quoted.stream().mapToInt(Analysis::weight).sum();
  }

  boolean actsLike(Node other) {
    return effects == other.effects
        && names.equals(other.names)
        && settings.equals(other.settings)
        && sequences.equals(other.sequences);
  }

  /** Unites what several things do. Belongs to one thread. */
  static final class Builder {
    private int effects;
    private int marks;
    private int argumentEffects;
    private int copies;
    private long layout;
    private final SettingUses settings = new SettingUses();
    private final Set<Long> sequences = new LinkedHashSet<>();
    private final Set<String> names = new LinkedHashSet<>();
    private final List<Analysis> quoted = new ArrayList<>();
    private final Map<String, String> fixedTypes = new HashMap<>(0);
    private final Set<String> paths = new HashSet<>(0);

    void add(int bits) {
      effects |= bits;
    }

    void mark(int bits) {
      marks |= bits;
    }

    void leaveUnread() {
      add(
          Effects.RUNS_UNSEEN_CODE
              | Effects.RUNS_DATA
              | Effects.KEEPS_LITERALS
              | Effects.KEEPS_OWN_VALUES);
      mark(PARTIAL);
    }

    void add(Analysis text) {
      add(text.effects());
      addNames(text);
    }

    /** Adds a routine's body. Its declarations count only if they follow the caller's path. */
    void add(Analysis body, boolean declarations) {
      List<String> added =
          declarations
              ? List.of()
              : body.names().stream()
                  .filter(name -> Use.in(name) == Use.DECLARED && !names.contains(name))
                  .toList();
      add(body);
      added.forEach(names::remove);
    }

    /** Adds a string that something may run as SQL. */
    void addArgument(Analysis text) {
      add(Effects.ofArguments(text.effects(), 0));
      argumentEffects |= text.effects();
      addNames(text);
    }

    /** Counts the routines, or the types, that have the name. */
    void copies(int count) {
      copies += count;
    }

    private void addNames(Analysis text) {
      settings.addAll(text.settings(), 0);
      names.addAll(text.names());
      text.names().forEach(name -> mark(Ties.ofName(name)));
      boolean clock =
          (text.flow() & Flow.READS_CLOCK) != 0 || (text.effects() & Effects.CLOCK_LITERAL) != 0;
      mark(clock ? Ties.CLOCK : 0);
      if (text.hasMoreNames()) {
        leaveUnread();
      }
      if (text.quoted() != null) {
        quoted.add(text.quoted());
      }
    }

    /** Adds a node, but not the names that it leads to. */
    void add(Node node) {
      add(node.effects);
      mark(node.marks & (PARTIAL | HIDDEN | Ties.ALL));
      layout += node.layout;
      fixedTypes.putAll(node.fixedTypes);
      paths.addAll(node.paths);
      settings.addAll(node.settings, 0);
      node.sequences.forEach(this::sequence);
      quoted.addAll(node.quoted);
    }

    void fixedType(String name, String bySchema) {
      fixedTypes.put(name, bySchema);
      layout(bySchema.hashCode());
    }

    void path(String path) {
      paths.add(path);
    }

    void layout(long hash) {
      layout += hash;
    }

    /** Adds a routine's SET clause. It ends with the call, but a custom setting exists for good. */
    void configures(String name, String entry) {
      if (name.equals("search_path")) {
        path(valueOf(entry));
      }
      String lower = Use.isAscii(name) ? name.toLowerCase(Locale.ROOT) : SettingUses.ANY;
      settings.add(lower, SettingUses.CHANGED | SettingUses.MAYBE);
      add(PRIVATE_SETTING.matcher(lower).matches() ? 0 : Effects.SETS_LOCAL);
      add(Effects.PARSE_SETTINGS.contains(lower) ? Effects.SETS_PARSE : 0);
      add(lower.equals("seed") ? Effects.SEED : 0);
      mark(lower.equals("role") || lower.equals("session_authorization") ? CHANGES_ROLE : 0);
    }

    void readsSetting(String name) {
      boolean custom = SettingUses.isCustom(name) && Use.isAscii(name);
      add(custom ? 0 : Effects.UNSHAREABLE);
      if (custom) {
        settings.add(name.toLowerCase(Locale.ROOT), SettingUses.READ);
      } else if (name.isEmpty() || !Use.isAscii(name)) {
        settings.add(SettingUses.ANY, SettingUses.READ);
      }
    }

    void name(String name) {
      names.add(name);
    }

    void sequence(long oid) {
      if (sequences.size() < MAX_SEQUENCES) {
        sequences.add(oid);
      } else if (!sequences.contains(oid)) {
        add(Effects.ANY_SEQUENCE);
      }
    }

    /** Returns the string arguments that count, now that something may run them, once each. */
    Collection<Analysis> takeQuoted() {
      if ((effects & Effects.OPAQUE) == 0 && (marks & HIDDEN) == 0) {
        return List.of();
      }
      List<Analysis> taken = List.copyOf(quoted);
      quoted.clear();
      return taken;
    }

    Node build() {
      Node node =
          new Node(
              effects,
              marks,
              settings.orNone(),
              List.copyOf(sequences),
              List.copyOf(names),
              List.copyOf(quoted),
              copies,
              layout,
              Map.copyOf(fixedTypes),
              Set.copyOf(paths));
      return node.equals(NOTHING) ? NOTHING : node;
    }

    Reach reach() {
      boolean hidden = (marks & HIDDEN) != 0 && (effects & Effects.OPAQUE) == 0;
      add((marks & HIDDEN) == 0 ? 0 : Effects.RUNS_UNSEEN_CODE | Effects.KEEPS_LITERALS);
      add(Effects.ofArguments(argumentEffects, effects));
      // Only a connection that was chosen for its client has the right types compiled.
      add(layout == 0 ? 0 : Effects.UNSHAREABLE);
      // An expression can name a sequence without advancing it.
      boolean advances = (effects & Effects.ADVANCES_SEQUENCE) != 0;
      return new Reach(
          Effects.implied(
              advances ? effects : effects & ~(Effects.ANY_SEQUENCE | Effects.CACHED_SEQUENCE)),
          settings.orNone(),
          advances ? List.copyOf(sequences) : List.of(),
          layout,
          Map.copyOf(fixedTypes),
          fixedTypes.isEmpty() ? Set.of() : Set.copyOf(paths),
          (marks & PARTIAL) != 0,
          hidden,
          marks & Ties.ALL);
    }
  }
}
