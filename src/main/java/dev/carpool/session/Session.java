package dev.carpool.session;

import dev.carpool.config.PoolMode;
import dev.carpool.protocol.ServerMessage;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * All of a client that outlives a transaction: what it would have in a backend of its own. Belongs
 * to the client's event loop.
 */
public final class Session {
  public final NameTable statements = new NameTable();
  public final Sequences sequences = new Sequences();
  public final Set<Pin> pins = EnumSet.noneOf(Pin.class);

  /** The channels that the pool's listening connection delivers to this client. */
  public final Set<String> channels = new LinkedHashSet<>(0);

  private final Vocabulary vocabulary;
  private long id;
  private PoolMode mode = PoolMode.TRANSACTION;
  private byte transactionStatus = ServerMessage.NO_TRANSACTION;
  private boolean hadTemp;
  private SessionDefaults defaults;

  /** What RESET returns to, where that is not the default. */
  private Parameters startup;

  /** The settings that differ from the defaults. */
  private Parameters settings;

  /** The parameters as the client was last told them. */
  private Parameters reported;

  private @Nullable ParseContext parseContext;
  private @Nullable PreparedStatement unnamed;

  /** What the sessions of one pool intern their values in. */
  public static final class Vocabulary {
    private record Origin(
        SessionDefaults defaults,
        Parameters defaultsReported,
        Parameters settings,
        Parameters reported) {}

    private final Interner<Parameters> values = new Interner<>();
    private final Interner<ParseContext> contexts = new Interner<>();
    private @Nullable Origin lastOrigin;
    private @Nullable ParseContext lastContext;

    public Interner<Parameters> values() {
      return values;
    }

    /** Most sessions that log in are like the one before. */
    private ParseContext context(
        SessionDefaults defaults, Parameters settings, Parameters reported) {
      Origin origin = new Origin(defaults, defaults.reported(), settings, reported);
      if (lastContext == null || !origin.equals(lastOrigin)) {
        lastOrigin = origin;
        lastContext = contexts.intern(ParseContext.of(defaults, settings, reported));
      }
      return lastContext;
    }
  }

  public Session(
      Vocabulary vocabulary, SessionDefaults defaults, Parameters startup, Parameters reported) {
    this.vocabulary = vocabulary;
    this.defaults = defaults;
    this.startup = startup;
    this.reported = reported;
    this.settings = Parameters.NONE;
    carry(startup.asMap());
  }

  /** Gives a session that has been admitted its number in the pooler, and its mode for life. */
  public void admitted(long number, PoolMode poolMode) {
    id = number;
    mode = poolMode;
  }

  public long id() {
    return id;
  }

  public boolean isSessionMode() {
    return mode == PoolMode.SESSION;
  }

  /** Whether the client was last told that it is in a transaction. */
  public boolean isInTransaction() {
    return transactionStatus != ServerMessage.NO_TRANSACTION;
  }

  public void transactionStatus(byte told) {
    transactionStatus = told;
  }

  /** Records that the client may have a temporary table, and says whether it is its first. */
  public boolean noteTemp() {
    boolean first = !hadTemp;
    hadTemp = true;
    return first;
  }

  public SessionDefaults defaults() {
    return defaults;
  }

  public Parameters startup() {
    return startup;
  }

  public Parameters settings() {
    return settings;
  }

  public Parameters reported() {
    return reported;
  }

  public void reported(Parameters parameters) {
    reported = parameters;
    parseContext = null;
  }

  public @Nullable PreparedStatement unnamed() {
    return unnamed;
  }

  public void unnamed(@Nullable PreparedStatement statement) {
    unnamed = statement;
  }

  public ParseContext parseContext() {
    if (parseContext == null) {
      parseContext = vocabulary.context(defaults, settings, reported);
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
                      if (value.equals(defaults.value(name))) {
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
    meant.keySet().removeIf(name -> !defaultOf(defaults, name).equals(values.get(name)));
    carry(meant);
  }

  /** Whether a routine of another role has left a value that could not be restored. */
  public boolean holdsPrivilegedSetting() {
    return settings.asMap().entrySet().stream()
        .anyMatch(
            entry ->
                defaults.isPrivileged(entry.getKey())
                    && !entry.getValue().equals(startup.get(entry.getKey())));
  }

  /** Moves to connections with other role defaults, and keeps those that the client began with. */
  public void rebase(SessionDefaults next) {
    SessionDefaults old = defaults;
    if (next == old) {
      return;
    }
    Set<String> names = new HashSet<>(old.roleDefaults());
    names.addAll(next.roleDefaults());
    names.removeIf(
        name -> next.isPrivileged(name) || Objects.equals(old.value(name), next.value(name)));
    Parameters before = settings;
    startup = startup.edit(vocabulary.values, map -> keep(old, names, map));
    defaults = next;
    settings = Parameters.NONE;
    carry(before.edit(vocabulary.values, map -> keep(old, names, map)).asMap());
  }

  private static void keep(SessionDefaults old, Set<String> names, Map<String, String> map) {
    names.forEach(name -> map.putIfAbsent(name, defaultOf(old, name)));
  }

  private static String defaultOf(SessionDefaults defaults, String name) {
    return Objects.requireNonNullElse(defaults.value(name), "");
  }
}
