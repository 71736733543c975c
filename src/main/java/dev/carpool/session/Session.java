package dev.carpool.session;

import java.util.EnumSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** What a client would have in a backend of its own. Belongs to the client's event loop. */
public final class Session {
  public final NameTable statements = new NameTable();
  public final Sequences sequences = new Sequences();
  public final Set<Pin> pins = EnumSet.noneOf(Pin.class);

  private final Vocabulary vocabulary;
  private Baseline baseline;

  /** What RESET returns to, where that is not the baseline. */
  private Values startup;

  /** The settings that differ from the baseline. */
  private Values settings;

  /** The parameters as the client was last told them. */
  private Values reported;

  private @Nullable ParseContext parseContext;
  private @Nullable Statement unnamed;

  /** What the sessions of one pool intern their values in. */
  public static final class Vocabulary {
    private record Origin(Baseline baseline, Values defaults, Values settings, Values reported) {}

    private final Interner<Values> values = new Interner<>();
    private final Interner<ParseContext> contexts = new Interner<>();
    private @Nullable Origin lastOrigin;
    private @Nullable ParseContext lastContext;

    public Interner<Values> values() {
      return values;
    }

    /** Most sessions that log in are like the one before. */
    private ParseContext context(Baseline baseline, Values settings, Values reported) {
      Origin origin = new Origin(baseline, baseline.reported(), settings, reported);
      if (lastContext == null || !origin.equals(lastOrigin)) {
        lastOrigin = origin;
        lastContext = contexts.intern(ParseContext.of(baseline, settings, reported));
      }
      return lastContext;
    }
  }

  public Session(Vocabulary vocabulary, Baseline baseline, Values startup, Values reported) {
    this.vocabulary = vocabulary;
    this.baseline = baseline;
    this.startup = startup;
    this.reported = reported;
    this.settings = Values.NONE;
    carry(startup.asMap());
  }

  public Baseline baseline() {
    return baseline;
  }

  public Values startup() {
    return startup;
  }

  public Values settings() {
    return settings;
  }

  public Values reported() {
    return reported;
  }

  public void reported(Values parameters) {
    reported = parameters;
    parseContext = null;
  }

  public @Nullable Statement unnamed() {
    return unnamed;
  }

  public void unnamed(@Nullable Statement statement) {
    unnamed = statement;
  }

  public ParseContext parseContext() {
    if (parseContext == null) {
      parseContext = vocabulary.context(baseline, settings, reported);
    }
    return parseContext;
  }

  /** Records the present values of some settings. */
  public void carry(Map<String, String> values) {
    settings =
        settings.edit(
            vocabulary.values,
            map ->
                values.forEach(
                    (name, value) -> {
                      if (value.equals(baseline.value(name))) {
                        map.remove(name);
                      } else {
                        map.put(name, value);
                      }
                    }));
    parseContext = null;
  }

  /**
   * Of these present values, takes those that are defaults to have been meant as startup values.
   */
  public void returnToStartup(Map<String, String> values) {
    Map<String, String> meant = new HashMap<>(startup.asMap());
    meant.keySet().removeIf(name -> !defaultOf(baseline, name).equals(values.get(name)));
    carry(meant);
  }

  /** Whether a routine of another role has left a value that could not be restored. */
  public boolean holdsPrivilegedSetting() {
    return settings.asMap().entrySet().stream()
        .anyMatch(
            entry ->
                baseline.isPrivileged(entry.getKey())
                    && !entry.getValue().equals(startup.get(entry.getKey())));
  }

  /** Moves to connections with other role defaults, and keeps those that the client began with. */
  public void rebase(Baseline next) {
    Baseline old = baseline;
    if (next == old) {
      return;
    }
    Set<String> names = new HashSet<>(old.roleDefaults());
    names.addAll(next.roleDefaults());
    names.removeIf(
        name -> next.isPrivileged(name) || Objects.equals(old.value(name), next.value(name)));
    Values before = settings;
    startup = startup.edit(vocabulary.values, map -> keep(old, names, map));
    baseline = next;
    settings = Values.NONE;
    carry(before.edit(vocabulary.values, map -> keep(old, names, map)).asMap());
  }

  private static void keep(Baseline old, Set<String> names, Map<String, String> map) {
    names.forEach(name -> map.putIfAbsent(name, defaultOf(old, name)));
  }

  private static String defaultOf(Baseline baseline, String name) {
    return Objects.requireNonNullElse(baseline.value(name), "");
  }
}
