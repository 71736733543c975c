package dev.carpool.catalog;

import dev.carpool.sql.Analyzer;
import dev.carpool.sql.Effects;
import java.util.Set;
import java.util.regex.Pattern;

/**
 * A function or procedure that is not built in.
 *
 * @param source the body, or the symbol of a C function
 * @param volatility i, s or v, as in pg_proc
 * @param internal whether it takes an argument that SQL cannot supply, as index support does
 * @param plumbing whether it implements an operator, a cast or a type, or is an immutable function
 *     of an extension
 * @param ownPath whether it sets search_path for itself
 * @param definer whether it is SECURITY DEFINER
 * @param library the file name of a C function's library
 */
record Routine(
    String source,
    char volatility,
    boolean internal,
    boolean plumbing,
    boolean ownPath,
    boolean definer,
    String language,
    String library) {

  /** Libraries whose functions compute a value and keep nothing in the session. */
  private static final Set<String> PURE_LIBRARIES =
      Set.of(
          "uuid-ossp", "pgcrypto", "unaccent", "moddatetime", "tsm_system_rows", "tsm_system_time");

  /** C functions that leave state in the backend which nothing can probe or scrub. */
  static final Set<String> STICKY_SYMBOLS =
      Set.of("dblink_connect", "set_limit", "accept_weak_input");

  /** Anything by which a body could give one client another result than the next. */
  private static final Pattern CONTEXT =
      Pattern.compile(
          "(?i)current_|\\b(user|now|from|table|show|age|localtime|timeofday)\\b|session_user"
              + "|timestamp|to_char|random|uuid[v_]|to_tsvector|tsquery");

  private static final Pattern CLOCK_LITERAL =
      Pattern.compile(
          "(?i)['$,{(\\[][ \\d:]*(now|today|tomorrow|yesterday)[ \\d:+-]*['$]|'[\\[({] *(now|today|tomorrow|yesterday)\\b");
  private static final Pattern LITERAL = Pattern.compile("(?i)'|\\$\\w*\\$|=\\s*null|null\\s*=");

  /** Dots that follow no schema's name, or that of one which all may use. */
  private static final Pattern NO_SCHEMA =
      Pattern.compile("(?i)\\bcurrent_setting\\s*\\(\\s*'[\\w.]*'|\\bpg_catalog\\.|\\b\\d+\\.");

  private static final Pattern TRIGGER = Pattern.compile("(?i)\\breturn\\s+(new|old)\\s*;");
  private static final Pattern TRIGGER_FIELD = Pattern.compile("(?i)\\b(new|old)\\.");

  static Routine parse(String source, String description) {
    String[] fields = description.split(" ", -1);
    return new Routine(
        source,
        fields[0].charAt(0),
        fields[1].equals("t"),
        fields[2].equals("t"),
        fields[3].equals("t"),
        fields[4].equals("t"),
        fields[5],
        fields.length > 6 ? fields[6] : "");
  }

  void addTo(Node.Builder node, boolean utf8) {
    node.mark(definer ? Node.CHANGES_ROLE : 0);
    if (language.equals("c") || language.equals("internal")) {
      boolean inert =
          volatility == 'i'
              || internal
              || (volatility == 's' && plumbing)
              || PURE_LIBRARIES.contains(library);
      node.add(STICKY_SYMBOLS.contains(source) ? Effects.LOAD : 0);
      node.add(inert ? 0 : Effects.RUNS_UNSEEN_CODE);
      return;
    }
    // A body in standard SQL has no source; its tree is among the other facts.
    if (!source.isEmpty()) {
      node.add(Analyzer.routine(language, source, utf8), !ownPath);
    }
    // One operator written in SQL must not make every use of its symbol keep plans.
    if (plumbing && volatility == 'i' && language.equals("sql")) {
      return;
    }
    boolean folds = volatility == 'i' && !plumbing;
    node.add(Effects.RUNS_ROUTINE);
    node.add(folds || LITERAL.matcher(source).find() ? Effects.KEEPS_LITERALS : 0);
    node.add(CLOCK_LITERAL.matcher(source).find() ? Effects.KEEPS_OWN_VALUES : 0);
    node.mark(folds ? Node.FOLDS : 0);
    node.mark(!definer && mayNameSchema() ? Node.CHECKS_CALLER : 0);
    node.mark(source.isEmpty() || CONTEXT.matcher(source).find() ? Node.READS_CONTEXT : 0);
  }

  /**
   * Other names are found by the search path, and a plan is made again if the role changes that.
   */
  private boolean mayNameSchema() {
    String rest = NO_SCHEMA.matcher(source).replaceAll("");
    return (TRIGGER.matcher(rest).find() ? TRIGGER_FIELD.matcher(rest).replaceAll("") : rest)
        .contains(".");
  }
}
