package dev.carpool.catalog;

import dev.carpool.sql.Analyzer;
import dev.carpool.sql.Builtins;
import dev.carpool.sql.Effects;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Reads calls of built-in functions in a stored expression, such as a view or a default, from the
 * text of its pg_node_tree. What it cannot read counts as computed. Has no state.
 */
final class StoredCalls {
  private static final String ARGUMENTS = " :args (";
  private static final String SET_CONFIG = "{FUNCEXPR :funcid 2078 ";
  private static final int TEXT_HEADER = 4;
  private static final Pattern CONSTANT =
      Pattern.compile("\\{CONST [^{}]* :constvalue \\d+ \\[ ([-0-9 ]+) \\]\\}");

  private StoredCalls() {}

  /**
   * Adds the effects of a call.
   *
   * @param tree the whole tree for set_config, the start of the call for the other functions whose
   *     arguments matter, and otherwise empty
   */
  static void add(Node.Builder node, String function, String tree) {
    node.mark(Ties.ofCall(function));
    int arguments = tree.indexOf(ARGUMENTS);
    if (arguments < 0) {
      node.add(Builtins.function(function));
    } else if (function.equals("set_config")) {
      for (int at = tree.indexOf(SET_CONFIG); at >= 0; at = tree.indexOf(SET_CONFIG, at + 1)) {
        setConfig(node, arguments(tree, at));
      }
    } else if (function.equals("current_setting")) {
      String name = text(tree.substring(arguments + ARGUMENTS.length()));
      node.readsSetting(name);
    } else {
      // PostgreSQL records a dependency on a sequence that a constant names.
      boolean named = tree.startsWith("{CONST ", arguments + ARGUMENTS.length());
      node.add(Effects.ADVANCES_SEQUENCE | (named ? 0 : Effects.ANY_SEQUENCE));
    }
  }

  /** Spells the call in SQL, so that the lexer alone says what a setting's change means. */
  private static void setConfig(Node.Builder node, List<String> arguments) {
    if (arguments.size() != 3) {
      node.add(Builtins.function("set_config"));
      return;
    }
    String name = text(arguments.get(0));
    String value = arguments.get(1);
    boolean isNull = value.startsWith("{CONST ") && value.contains(":constisnull true");
    String flag = bytes(arguments.get(2));
    String sql =
        "SELECT set_config(%s, %s, %s)"
            .formatted(
                name.matches("[\\w.$]+") ? "'" + name + "'" : "$1",
                isNull ? "NULL" : value.startsWith("{CONST ") ? "''" : "$2",
                flag.isEmpty() ? "$3" : String.valueOf(flag.indexOf(1) >= 0));
    node.add(Analyzer.routine("sql", sql, true));
  }

  /** Returns the nodes directly inside the one that opens here. */
  private static List<String> arguments(String tree, int open) {
    List<String> arguments = new ArrayList<>();
    int depth = 1;
    int start = open;
    int at = open + 1;
    while (at < tree.length() && depth > 0) {
      char c = tree.charAt(at);
      if (c == '{' && ++depth == 2) {
        start = at;
      } else if (c == '}' && --depth == 1) {
        arguments.add(tree.substring(start, at + 1));
      }
      at += c == '\\' ? 2 : 1;
    }
    return arguments;
  }

  private static String text(String node) {
    String bytes = bytes(node);
    return bytes.substring(Math.min(TEXT_HEADER, bytes.length()));
  }

  /** Returns the bytes of the constant that the text starts with; empty if it is something else. */
  private static String bytes(String node) {
    Matcher constant = CONSTANT.matcher(node);
    StringBuilder bytes = new StringBuilder();
    if (constant.lookingAt()) {
      for (String number : constant.group(1).split(" ", -1)) {
        bytes.append((char) (Integer.parseInt(number) & 0xff));
      }
    }
    return bytes.toString();
  }
}
