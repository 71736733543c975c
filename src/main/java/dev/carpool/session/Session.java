package dev.carpool.session;

import dev.carpool.config.PoolMode;
import dev.carpool.memory.MemoryBudget;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.sql.SettingUses;
import java.util.EnumSet;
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
  /** The settings whose defaults the server's config file does not change. */
  private static final Set<String> FIXED_DEFAULTS =
      Set.of("client_encoding", "role", "session_authorization");

  public final NameTable statements;
  public final Sequences sequences = new Sequences();
  public final Premises premises = new Premises();
  public final UnseenSettings unseen = new UnseenSettings();
  public final Set<Pin> pins = EnumSet.noneOf(Pin.class);

  /** The channels that the pool's listening connection delivers to this client. */
  public final Set<String> channels = new LinkedHashSet<>(0);

  private final Vocabulary vocabulary;
  private long id;
  private int processId;
  private PoolMode mode = PoolMode.TRANSACTION;
  private boolean statementMode;
  private byte transactionStatus = ServerMessage.NO_TRANSACTION;
  private @Nullable DeferredBegin deferredBegin;
  private boolean hadTemp;
  private SessionDefaults defaults;

  /** What RESET returns to, where that is not the default. */
  private Parameters startup;

  private Parameters resetValues = Parameters.NONE;

  /** The settings that have a value of their own, or that are {@link Parameters#UNSET}. */
  private Parameters settings;

  /** The parameters as the client was last told them. */
  private Parameters reported;

  private @Nullable ParseContext parseContext;
  private @Nullable PreparedStatement unnamed;
  private boolean closed;
  private long channelsVersion;
  private int keptText;

  /** What the sessions of one pool intern their values in. */
  public static final class Vocabulary {
    private record Origin(
        SessionDefaults defaults,
        Parameters defaultsReported,
        Parameters settings,
        Parameters reported) {}

    private final Interner<Parameters> values = new Interner<>();
    private final Interner<ParseContext> contexts = new Interner<>();
    private final MemoryBudget budget;
    private final StatementNames names;
    private @Nullable Origin lastOrigin;
    private @Nullable ParseContext lastContext;

    public Vocabulary(MemoryBudget budget) {
      this.budget = budget;
      names = new StatementNames(budget, true);
    }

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
    statements = new NameTable(vocabulary.names);
    this.defaults = defaults;
    this.startup = startup;
    this.reported = reported;
    this.settings = Parameters.NONE;
    carry(startup.asMap());
    carry(defaults.loginTrigger().settings());
    findResetValues();
  }

  /** Gives a session that has been admitted its number in the pooler, and its mode for life. */
  public void admitted(long number, PoolMode poolMode) {
    id = number;
    mode = defaults.loginTrigger().needsOwnBackend() ? PoolMode.SESSION : poolMode;
    statementMode = poolMode == PoolMode.STATEMENT;
  }

  public long id() {
    return id;
  }

  /** The process ID that the client got at login; see {@link LoginIds}. */
  public int processId() {
    return processId;
  }

  public void processId(int given) {
    processId = given;
  }

  /** Tells apart the sets that {@link #channels} has been. */
  public long channelsVersion() {
    return channelsVersion;
  }

  public void channelsChanged() {
    channelsVersion++;
  }

  public boolean isSessionMode() {
    return mode == PoolMode.SESSION;
  }

  /** Whether no request may leave a transaction block open. */
  public boolean isStatementMode() {
    return statementMode;
  }

  /** Whether the client was last told that it is in a transaction. */
  public boolean isInTransaction() {
    return transactionStatus != ServerMessage.NO_TRANSACTION;
  }

  public boolean isInFailedTransaction() {
    return transactionStatus == ServerMessage.FAILED_TRANSACTION;
  }

  /** The BEGIN that the client has been answered, until a server has confirmed it. */
  public @Nullable DeferredBegin deferredBegin() {
    return deferredBegin;
  }

  public void deferredBegin(@Nullable DeferredBegin begin) {
    deferredBegin = begin;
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

  /** The startup values that a backend must have been opened with, if RESET is to find them. */
  public Parameters resetValues() {
    return resetValues;
  }

  /** A setting's value between transactions, or the empty string. */
  public String value(String name) {
    return settings.get(name, defaultOf(defaults, name));
  }

  /** Whether a custom setting exists for this client, so that it does not read as NULL. */
  public boolean defines(String name) {
    return settings.get(name) != null || defaults.value(name) != null;
  }

  public Parameters settings() {
    return settings;
  }

  public Parameters reported() {
    return reported;
  }

  public Parameters reportedWith(String name, String value) {
    return reported.edit(vocabulary.values, map -> map.put(name, value));
  }

  public void reported(Parameters parameters) {
    reported = parameters;
    parseContext = null;
  }

  public @Nullable PreparedStatement unnamed() {
    return unnamed;
  }

  public void unnamed(@Nullable PreparedStatement statement) {
    if (statement == unnamed || closed) {
      return;
    }
    if (unnamed != null) {
      unnamed.hold(vocabulary.budget, true, -1);
    }
    if (statement != null) {
      statement.hold(vocabulary.budget, true, 1);
    }
    unnamed = statement;
  }

  /** Roughly how many bytes it retains, but for its statements, which others may share. */
  public long ownBytes() {
    return keptText
        + startup.weight()
        + settings.weight()
        + (deferredBegin == null ? 0 : deferredBegin.bytes())
        + premises.bytes()
        + 6L * statements.size()
        + 80L * sequences.size()
        + 700L * channels.size();
  }

  /** Records the length of a running Query's text, while that is kept. */
  public void keptText(int bytes) {
    keptText = bytes;
  }

  public long statementBytes() {
    return statements.bytes() + (unnamed == null ? 0 : unnamed.weight());
  }

  /** Lets go of the statements of a client that has left. */
  public void close() {
    statements.close();
    unnamed(null);
    closed = true;
  }

  public ParseContext parseContext() {
    if (parseContext == null) {
      parseContext = vocabulary.context(defaults, settings, reported);
    }
    return parseContext;
  }

  /** Records the present values of some settings. One that is reset goes to its startup value. */
  public void carry(Map<String, String> values) {
    settings = with(values, true);
    for (String name : values.keySet()) {
      parseContext = SettingUses.isCustom(name) ? parseContext : null;
    }
  }

  /** The settings of a server connection that had this session's, and now has these values. */
  public Parameters settingsWith(Map<String, String> values) {
    return with(values, false);
  }

  /**
   * The settings with these values. One that equals the default is kept too, since a reload of the
   * server must not change it.
   */
  private Parameters with(Map<String, String> values, boolean toStartup) {
    return settings.edit(
        vocabulary.values,
        map ->
            values.forEach(
                (name, given) -> {
                  String value =
                      toStartup && given.equals(Parameters.UNSET)
                          ? startup.get(name, given)
                          : given;
                  boolean none =
                      value.equals(Parameters.UNSET)
                          && (!SettingUses.isCustom(name) || defaults.value(name) != null);
                  boolean fixed =
                      FIXED_DEFAULTS.contains(name)
                          && value.equals(defaults.value(name))
                          && value.equals(startup.get(name, value));
                  if (none || fixed) {
                    map.remove(name);
                  } else {
                    map.put(name, value);
                  }
                }));
  }

  /** Leaves out application_name: any client may have its own, and no result depends on it. */
  private void findResetValues() {
    resetValues =
        startup.edit(
            vocabulary.values,
            map ->
                map.entrySet()
                    .removeIf(
                        entry ->
                            entry.getKey().equals("application_name")
                                || entry.getValue().equals(defaults.value(entry.getKey()))));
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
    startup = startup.edit(vocabulary.values, map -> keep(old, next, names, map));
    settings = settings.edit(vocabulary.values, map -> keep(old, next, names, map));
    defaults = next;
    parseContext = null;
    findResetValues();
  }

  private static void keep(
      SessionDefaults old, SessionDefaults next, Set<String> names, Map<String, String> map) {
    for (String name : names) {
      map.putIfAbsent(name, defaultOf(old, name));
      map.remove(name, defaultOf(next, name));
    }
  }

  private static String defaultOf(SessionDefaults defaults, String name) {
    return Objects.requireNonNullElse(defaults.value(name), "");
  }
}
