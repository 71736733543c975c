package dev.carpool.catalog;

import dev.carpool.sql.Analysis;
import dev.carpool.sql.Builtins;
import dev.carpool.sql.Effects;
import dev.carpool.sql.Printable;
import dev.carpool.sql.SettingUses;
import dev.carpool.sql.Use;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * The nearest thing that a statement reaches which has some effect. It is a name from the catalog
 * or one of PostgreSQL's own, and so never part of a literal.
 *
 * @param description such as "audit(), reached through relation orders,"
 * @param settings those that its own code names
 */
public record Culprit(String description, SettingUses settings) {
  private static final int MAX_NAMES = 2000;

  /** Goes by the facts that are at hand, on their event loop. */
  static @Nullable Culprit find(Analysis text, int effect, NodeCache facts) {
    // What the text shows by itself is its own doing, or that of a built-in function.
    boolean shown = (text.effects() & effect) != 0;
    Map<String, String> roots = new HashMap<>();
    Deque<String> pending = new ArrayDeque<>();
    text.names().stream().limit(MAX_NAMES).forEach(pending::add);
    pending.forEach(name -> roots.put(name, name));
    if (!shown) {
      pending.add(Use.CAST.of("", true));
    }
    while (!pending.isEmpty()) {
      String name = pending.remove();
      String root = roots.getOrDefault(name, name);
      NodeCache.Entry entry = shown ? null : facts.get(name);
      Node node = entry == null ? Node.NOTHING : entry.node();
      int effects = node.effects() | builtIn(name) | (node.layout() == 0 ? 0 : Effects.UNSHAREABLE);
      if ((Effects.implied(effects) & effect) != 0) {
        String through = root.equals(name) ? "" : ", reached through " + describe(root) + ",";
        return new Culprit(describe(name) + through, node.settings());
      }
      for (String next : node.names()) {
        if (roots.size() < MAX_NAMES && roots.putIfAbsent(next, root) == null) {
          pending.add(next);
        }
      }
    }
    return null;
  }

  private static int builtIn(String name) {
    String bare = Schemas.bare(name).substring(1);
    // Its arguments decide what set_config does, and they are the caller's.
    boolean known = Use.in(name) == Use.CALL && Builtins.isListed(bare);
    return (known && !bare.equals("set_config")) ? Builtins.function(bare) : 0;
  }

  private static String describe(String name) {
    String bare = Printable.of(Schemas.bare(name).substring(1).replace(Use.COLUMN, '.'));
    return switch (Use.in(name)) {
      case CALL, ATTRIBUTE -> bare + "()";
      case READ, INSERT, MODIFY -> "relation " + bare;
      case OPERATOR -> "operator " + bare;
      case SEQUENCE -> "a sequence";
      case DECLARED, FIXED -> "type " + bare;
      case EVENT -> "an event trigger";
      case CAST -> "a cast";
    };
  }
}
