package dev.carpool.config;

import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Set;

/** One key of the {@link Settings} table, whose value has type {@code T}. Immutable. */
public final class Setting<T> {
  /** What sets a key apart from most. */
  enum Trait {
    /** Read only at start-up. */
    RESTART,
    /** May hold a credential or an SQL literal, so its value is never shown. */
    SECRET,
    /** A further listener does not take it from the top level. */
    NOT_INHERITED
  }

  private final String name;
  private final Type<T> type;
  private final Value<T> fallback;
  private final Set<SettingScope> scopes;
  private final Set<Trait> traits;
  private final String description;

  Setting(
      String name,
      Type<T> type,
      String defaultText,
      Set<SettingScope> scopes,
      String description,
      Trait... traits) {
    this.name = name;
    this.type = type;
    this.fallback =
        new Value<>(
            type.parser().parse(type.items(defaultText), Path.of("")), defaultText, "default");
    this.scopes = scopes;
    this.description = description;
    this.traits = Set.of(traits);
  }

  /** The YAML key. */
  public String name() {
    return name;
  }

  /** The command-line flag. */
  public String flag() {
    return "--" + name.replace('_', '-');
  }

  /** The environment variable. */
  String variable() {
    return ConfigLoader.PREFIX + name.toUpperCase(Locale.ROOT);
  }

  /** The default as a user would type it; empty if there is none. */
  public String defaultText() {
    return fallback.text();
  }

  /** A word that stands for the value in a usage line. */
  public String label() {
    return type.label();
  }

  /** The valid values, in words. */
  public String accepts() {
    return type.accepts();
  }

  /** Whether the value is a list, whose items commas separate. */
  public boolean isList() {
    return type.list();
  }

  public String description() {
    return description;
  }

  boolean allowedIn(SettingScope scope) {
    return scopes.contains(scope);
  }

  boolean needsRestart() {
    return traits.contains(Trait.RESTART);
  }

  boolean secret() {
    return traits.contains(Trait.SECRET);
  }

  boolean inherited() {
    return !traits.contains(Trait.NOT_INHERITED);
  }

  Type<T> type() {
    return type;
  }

  Value<T> fallback() {
    return fallback;
  }

  /** Parses a value found at {@code origin}, or throws with the place, the key and the value. */
  Value<T> parse(List<String> items, Path base, String origin) {
    String text = String.join(", ", items);
    try {
      return new Value<>(type.parser().parse(items, base), text, origin);
    } catch (IllegalArgumentException e) {
      throw new ConfigException(
          origin + ": bad value \"" + shown(text) + "\" for " + name + ": " + e.getMessage(), e);
    }
  }

  /** The text as it may be shown to people. */
  String shown(String text) {
    return secret() && !text.isEmpty() ? "********" : withoutPassword(text);
  }

  /** Hides the credentials of a connection URL that was given where something else belongs. */
  public static String withoutPassword(String text) {
    return text.replaceAll("://.*@", "://********@")
        .replaceAll("(?i)(password ?=).*", "$1********");
  }

  @Override
  public String toString() {
    return name;
  }
}
