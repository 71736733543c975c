package dev.carpool.catalog;

import dev.carpool.sql.Use;

/**
 * Narrows a name to some schemas, by adding their OIDs to it. No name holds a NUL, so the result is
 * a key of its own wherever names are kept. Has no state.
 */
final class Schemas {
  /** In place of a list of OIDs. */
  static final String ALL = "";

  private Schemas() {}

  static String narrow(String name, String schemas) {
    Use use = Use.in(name);
    boolean narrows = use == Use.READ || use == Use.CALL || use == Use.ATTRIBUTE;
    return narrows && !schemas.equals(ALL) ? name + '\0' + schemas : name;
  }

  /** Returns the name, with its use's letter, as it was before it was narrowed. */
  static String bare(String name) {
    int end = name.indexOf(0);
    return end < 0 ? name : name.substring(0, end);
  }

  static String of(String name) {
    int end = name.indexOf(0);
    return end < 0 ? ALL : name.substring(end + 1);
  }
}
