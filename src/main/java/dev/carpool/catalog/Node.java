package dev.carpool.catalog;

import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/** What one use of one name does by itself, and the names that it leads to. Immutable. */
record Node(
    int effects,
    List<String> settings,
    List<Long> sequences,
    List<String> names,
    List<Analysis> quoted) {

  /** More than this are not worth asking about after each statement. */
  static final int MAX_SEQUENCES = 64;

  static final Node NOTHING = new Node(0, List.of(), List.of(), List.of(), List.of());

  /** Returns how many items this retains. */
  int weight() {
    return 1 + settings.size() + sequences.size() + names.size() + 8 * quoted.size();
  }

  /** Unites what several things do. Belongs to one thread. */
  static final class Builder {
    private int effects;
    private final Set<String> settings = new LinkedHashSet<>();
    private final Set<Long> sequences = new LinkedHashSet<>();
    private final Set<String> names = new LinkedHashSet<>();
    private final List<Analysis> quoted = new ArrayList<>();

    void add(int bits) {
      effects |= bits;
    }

    void add(Analysis text) {
      add(text.effects());
      settings.addAll(text.settings());
      names.addAll(text.names());
      if (text.quoted() != null) {
        quoted.add(text.quoted());
      }
    }

    /** Adds a node, but not the names that it leads to. */
    void add(Node node) {
      add(node.effects);
      settings.addAll(node.settings);
      node.sequences.forEach(this::sequence);
      quoted.addAll(node.quoted);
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
      if ((effects & Effects.OPAQUE) == 0) {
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
              List.copyOf(settings),
              List.copyOf(sequences),
              List.copyOf(names),
              List.copyOf(quoted));
      return node.equals(NOTHING) ? NOTHING : node;
    }

    Reach reach() {
      // An expression can name a sequence without advancing it.
      boolean advances = (effects & Effects.ADVANCES_SEQUENCE) != 0;
      return new Reach(
          Effects.implied(advances ? effects : effects & ~Effects.ANY_SEQUENCE),
          List.copyOf(settings),
          advances ? List.copyOf(sequences) : List.of());
    }
  }
}
