package dev.carpool.config;

/** A place in the file where a key may stand. */
public enum SettingScope {
  GLOBAL(""),
  DATABASE("databases"),
  USER("users"),
  LISTENER("listeners");

  private final String section;

  SettingScope(String section) {
    this.section = section;
  }

  /** The top-level key whose entries have this scope; empty for the top level itself. */
  String section() {
    return section;
  }
}
