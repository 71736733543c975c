package dev.carpool.tracking;

import dev.carpool.catalog.PathVerdicts;
import dev.carpool.catalog.Reach;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.DeferredBegin;
import dev.carpool.session.Pin;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Analyzer;
import dev.carpool.sql.Effects;
import dev.carpool.sql.Flow;
import dev.carpool.sql.SettingUses;
import io.vertx.core.Future;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * What a client may have done to its server connection since that was last examined. Names are
 * judged at the end, when the transaction's own DDL shows. Belongs to the client's event loop.
 */
public final class TransactionEffects {
  /** Effects that leave nothing to carry or pin. */
  static final int STATELESS =
      Effects.SETS_LOCAL
          | Effects.SETS_PARSE
          | Effects.NOTIFY
          | Effects.READS_PREPARED
          | Effects.ADVANCES_SEQUENCE
          | Effects.ANY_SEQUENCE
          | Effects.CACHED_SEQUENCE
          | Effects.READS_SEQUENCE
          | Effects.WRITES
          | Effects.UNKNOWN
          | Effects.UNSHAREABLE
          | Effects.CLOCK_LITERAL
          | Effects.KEEPS_LITERALS
          | Effects.KEEPS_OWN_VALUES
          | Effects.RUNS_ROUTINE
          | Effects.LOCKS
          | Effects.DEFERS;

  /** What is assumed of code that was not read. */
  public static final int UNREAD = Effects.RUNS_UNSEEN_CODE | Effects.UNKNOWN;

  /** What others can see once the transaction commits. */
  private static final int VISIBLE =
      Effects.WRITES
          | Effects.UNKNOWN
          | Effects.OPAQUE
          | Effects.NOTIFY
          | Effects.ADVANCES_SEQUENCE;

  private static final int MAX_ANALYSES = 4096;
  private static final int MAX_BYTES = 4 << 20;
  private static final int FIRST_COMPACTION = 32;

  /**
   * All that the statements reach.
   *
   * @param sequences those that it is known to reach; others too if it has {@link
   *     Effects#ANY_SEQUENCE}
   * @param undone some statement failed or was rolled back
   */
  public record Summary(int effects, SettingUses settings, Set<Long> sequences, boolean undone) {
    public boolean has(int bits) {
      return (effects & bits) != 0;
    }

    /** Whether it may have changed a setting that no text names. */
    boolean maySetAnything() {
      return has(Effects.OPAQUE) || settings.has(SettingUses.ANY, SettingUses.CHANGED);
    }
  }

  /**
   * Whether a change of this setting, inside a transaction, brings no custom setting into being.
   */
  final Predicate<String> isNothingNew;

  final PathClaims claims;
  final SentVerdicts verdicts;
  private final Session session;
  private final PoolGroup group;
  private final ArrayList<Analysis> analyses = new ArrayList<>(0);
  private final Set<String> prepared = new LinkedHashSet<>(0);

  /** What the texts do not show: the parameters' part. */
  private SettingUses settings = SettingUses.NONE;

  private @Nullable Analysis latest;
  private int argumentEffects;
  private int effects;
  private int flow;
  private long horizon;

  /** There was no room to keep some statement. */
  private boolean dropped;

  /** The claims have been confirmed, and stand in for the verdicts. */
  private boolean narrowed;

  /** Some text has a command on a prepared statement, or a reset. */
  private boolean commands;

  private boolean failed;
  private int compactAt = FIRST_COMPACTION;
  private long bytes;

  public TransactionEffects(Session session, PoolGroup group) {
    this.session = session;
    this.group = group;
    claims = new PathClaims(group.catalog.paths, session);
    verdicts = new SentVerdicts(group.catalog);
    isNothingNew =
        name ->
            !name.equals(SettingUses.ANY) && (!SettingUses.isCustom(name) || session.defines(name));
  }

  /** Records that the backend will have heard of all DDL so far when it runs what comes next. */
  public void begin() {
    verdicts.begin();
  }

  public void note(Analysis analysis) {
    if (analysis.isUnread()) {
      noteOversized();
    }
    noteNext(analysis);
    claims.expire();
    effects |= analysis.effects();
    flow = Flow.then(flow, analysis.flow());
    commands |= !analysis.commands().isEmpty();
    if (latest == null) {
      verdicts.noteDeclarations();
      horizon = group.catalog.paths.horizon();
    }
    latest = analysis;
    if (analyses.isEmpty() || analyses.get(analyses.size() - 1) != analysis) {

      analyses.add(analysis);
      bytes += analysis.weight();
      group.customSettings.learn(analysis.settings());
      if (!analysis.names().isEmpty()) {
        noteVerdict(analysis);
      }
      if (analyses.size() >= compactAt || bytes > 2 * MAX_BYTES) {
        compact();
      }
    }
  }

  public void note(int bits) {
    effects |= bits;
  }

  private void noteVerdict(Analysis analysis) {
    Reach reach = group.catalog.lastKnown(analysis);
    if (reach == null) {
      verdicts.noteMissing((flow & Flow.OPENS) != 0);
      return;
    }
    verdicts.note(reach);
    claims.note(analysis, reach);
    if (verdicts.mayRunFormerBody(reach.effects())) {
      effects |= UNREAD;
    }
    group.router.certain.reaches(analysis, reach);
  }

  /** Records that there was no room to keep some statement. */
  public void noteDropped() {
    dropped = true;
    effects |= UNREAD;
  }

  /** Records which statement follows the latest. */
  public void noteNext(Analysis next) {
    if (latest != null && (flow & Flow.OPENS) != 0) {
      latest.followedBy(next);
    }
  }

  /** Records what was answered before it was sent. */
  public void noteBegin(DeferredBegin begin) {
    flow = Flow.then(flow, begin.statement().flow());
    for (int i = 0; i < begin.settings().size(); i++) {
      effects |= Effects.SETS_LOCAL;
      settings = settings == SettingUses.NONE ? new SettingUses() : settings;
      settings.add(begin.settings().get(i).name(), SettingUses.CHANGED);
    }
  }

  /** Records that a request has ended with no error. Later ones may have been sent by now. */
  public void noteSuccess(@Nullable Analysis statement) {
    if (!failed && statement != null && !session.isSessionMode()) {
      if (!analyses.isEmpty() && analyses.get(0) != statement) {
        group.router.certain.succeeded(analyses.get(0), SettingUses.NONE);
      }
      group.router.certain.succeeded(statement, statement == latest ? settings : SettingUses.NONE);
    }
  }

  public void noteFailure() {
    failed = true;
  }

  public boolean hasUnrecordedStatements() {
    return session.pins.contains(Pin.PREPARED_STATEMENT) || shows(Effects.PREPARES);
  }

  /** A name that is not on record is an error, unless the server has one that was never read. */
  public void noteUnknownStatement() {
    if (hasUnrecordedStatements() || shows(Effects.OPAQUE)) {
      note(UNREAD);
    }
  }

  /** A statement that was not read may have done anything, for good. */
  public void noteOversized() {
    group.pin(session, Pin.OVERSIZED_STATEMENT, true);
    note(UNREAD | Effects.DDL);
  }

  /** Records the settings that a Bind's parameters name. */
  public void noteBound(SettingUses bound) {
    addSettings(bound);
    note(bound.has("seed", SettingUses.CHANGED) ? Effects.SEED : 0);
    note(settings.has(SettingUses.ANY, SettingUses.ASSIGNED) ? Effects.COMPUTED_SETTING : 0);
  }

  /** Records a parameter's value that counts if some routine runs it as SQL. */
  public void noteArgument(@Nullable Analysis argument) {
    if (argument != null) {
      argumentEffects |= argument.effects();
      addSettings(argument.settings());
    }
  }

  /** The same, for the effects that a search of a value has found. */
  public void noteArgument(int bits) {
    argumentEffects |= bits;
  }

  /** Records a name that PREPARE made. */
  public void notePrepared(String name) {
    if (prepared.size() < MAX_ANALYSES) {
      prepared.add(name);
    }
  }

  /** Whether the texts write nothing and name nothing but these. */
  public boolean namesOnly(Set<String> names) {
    return !shows(Effects.WRITES | Effects.ADVANCES_SEQUENCE)
        && analyses.stream()
            .allMatch(
                analysis ->
                    analysis.names().stream().allMatch(name -> names.contains(name.substring(1))));
  }

  /** Whether the texts themselves show any of these effects. */
  public boolean shows(int bits) {
    return (effects & bits) != 0;
  }

  /** Goes by the latest verdicts, however old; null if some statement has had none. */
  public @Nullable Summary lastKnown() {
    return lastKnown(narrowed);
  }

  /** The same, if the claims will be confirmed. */
  @Nullable Summary foreseen() {
    return lastKnown(true);
  }

  private @Nullable Summary lastKnown(boolean byClaims) {
    List<Reach> reaches = new ArrayList<>();
    for (Analysis analysis : analyses) {
      Reach claimed = byClaims ? claims.claimed(analysis) : null;
      Reach reach = claimed != null ? claimed : group.catalog.lastKnown(analysis);
      if (reach == null) {
        return null;
      }
      reaches.add(reach);
    }
    return summarize(reaches, byClaims);
  }

  /** Goes by the claims from here on, if they hold for a transaction that has ended. */
  void narrow() {
    Summary foreseen = claims.isEmpty() || !claims.hold() ? null : foreseen();
    narrowed =
        foreseen != null
            && !commands
            && session.pins.isEmpty()
            && PathVerdicts.keepsPath(foreseen.effects(), foreseen.settings());
  }

  /**
   * Whether nothing was sent but BEGIN, the settings that were answered with it, and plain reads,
   * so that sending it again is harmless.
   */
  public boolean isRepeatable() {
    return Effects.isPlainRead(effects & ~(Effects.UNSHAREABLE | Effects.SETS_LOCAL))
        && analyses.stream()
            .allMatch(analysis -> analysis.isBegin() || group.catalog.isPlainRead(analysis));
  }

  /**
   * Whether stopping what has been sent would lose nothing. The connection is busy, so the catalog
   * is asked on another, and what cannot be found out counts as a write.
   */
  public Future<Boolean> isDispensable() {
    if (session.isInTransaction()
        && (flow & (Flow.COMMITS | Flow.ROLLS_BACK)) == 0
        && !shows(Effects.OPAQUE)) {
      return Future.succeededFuture(true);
    }
    Summary known = lastKnown();
    if (shows(VISIBLE) || (known != null && (known.has(VISIBLE) || !hasNames()))) {
      return Future.succeededFuture(known != null && !known.has(VISIBLE));
    }
    List<Analysis> sent = List.copyOf(analyses);
    return group
        .connector
        .openOwn(Map.of("application_name", "carpool: catalog"))
        .compose(own -> group.catalog.resolve(sent, own).andThen(done -> own.close()))
        .map(reaches -> reaches.stream().allMatch(reach -> (reach.effects() & VISIBLE) == 0))
        .otherwise(false);
  }

  /** Roughly what the record retains. */
  public long bytes() {
    return bytes;
  }

  public void clear() {
    bytes = 0;
    analyses.clear();
    verdicts.clear();
    prepared.clear();
    latest = null;
    dropped = false;
    narrowed = false;
    claims.clear();
    settings = SettingUses.NONE;
    argumentEffects = 0;
    effects = 0;
    flow = 0;
    commands = false;
    failed = false;
    if (compactAt > FIRST_COMPACTION) {
      compactAt = FIRST_COMPACTION;
      analyses.trimToSize();
      verdicts.trimToSize();
    }
  }

  /** Whether a statement may have called routines that its latest verdict does not know of. */
  boolean mayCallAnything() {
    return dropped
        || analyses.stream()
            .anyMatch(
                text -> {
                  Reach reach = text.onlyDefines() ? null : group.catalog.lastKnown(text);
                  return reach != null && (reach.effects() & Effects.OPAQUE) != 0;
                });
  }

  /** Whether a statement runs code that cannot be read, for another reason than hidden catalogs. */
  boolean runsUnreadCode() {
    return dropped
        || analyses.stream()
            .map(group.catalog::lastKnown)
            .anyMatch(reach -> reach != null && reach.runsUnreadCode());
  }

  /** Whether all ran under the session's search path, unless some routine changed that. */
  boolean keepsPath() {
    return PathVerdicts.keepsPath(effects, settings) && !commands;
  }

  /** Whether a routine turns out to change the role, which was not known when it was called. */
  boolean changedRoleUnforeseen() {
    return verdicts.areIncomplete()
        && analyses.stream()
            .map(group.catalog::lastKnown)
            .anyMatch(
                reach ->
                    reach != null
                        && (reach.effects() & Effects.RUNS_ROUTINE) != 0
                        && reach.settings().mayHave("role", SettingUses.CHANGED));
  }

  /** The pool's {@link PathVerdicts#horizon} when the first statement was sent. */
  long horizon() {
    return horizon;
  }

  Set<String> prepared() {
    return prepared;
  }

  /** Drops the DDL, which has been announced, from a record that lasts a whole session. */
  void forgetDdl() {
    effects &= ~Effects.DDL;
  }

  List<Analysis> analyses() {
    return analyses;
  }

  /** Whether any verdict rests on the catalog. */
  boolean hasNames() {
    return verdicts.hasNames();
  }

  /**
   * Whether a transaction is open whose end, by these effects of it, PostgreSQL need not be asked
   * about.
   */
  boolean onlyReads(int known) {
    return Effects.onlyReads(known)
        && !commands
        && (flow & (Flow.SERIALIZES | Flow.COPIES_IN | Flow.CLOSES)) == 0
        && !session.value("default_transaction_isolation").equalsIgnoreCase("serializable");
  }

  /** The effects by the verdicts that stood when the statements were sent, if each had one. */
  int expected() {
    return verdicts.areIncomplete() ? Effects.UNRESOLVED : effects | verdicts.effects();
  }

  /**
   * Whether what has been sent leaves no transaction open and no COPY waiting, and cannot have
   * dropped Carpool's own statements.
   */
  boolean endsPlainly() {
    return (flow & (Flow.OPENS | Flow.COPIES_IN)) == 0
        && !commands
        && !shows(Effects.OPAQUE | Effects.PREPARES);
  }

  /**
   * The effects by facts from this time or later. It is {@link Effects#UNRESOLVED} if there are
   * none, or if a custom setting may have come into being.
   */
  int knownEffects(long since) {
    int all = settings.allMatch(SettingUses.CHANGED, isNothingNew) ? effects : Effects.UNRESOLVED;
    for (int i = 0; i < analyses.size() && all != Effects.UNRESOLVED; i++) {
      Reach reach = group.catalog.reach(analyses.get(i), since);
      Reach claimed = narrowed && reach != null ? claims.claimed(analyses.get(i)) : null;
      all |= effectsOf(claimed != null ? claimed : reach, 0);
    }
    for (int i = 0; i < verdicts.size(); i++) {
      all |= effectsOf(earlier(i, narrowed), Effects.UNVERIFIABLE);
    }
    return withFormerBodies(all);
  }

  /** A statement that had no verdict when it was sent may have run a body that is gone by now. */
  private int withFormerBodies(int all) {
    return verdicts.areIncompleteInBlock() && verdicts.mayRunFormerBody(all) ? all | UNREAD : all;
  }

  /** {@code reaches} has one for each of {@link #analyses}. */
  Summary summarize(List<Reach> reaches) {
    return summarize(reaches, false);
  }

  private Summary summarize(List<Reach> reaches, boolean byClaims) {
    int all = effects;
    SettingUses uses = new SettingUses();
    uses.addAll(settings, 0);
    Set<Long> sequences = new HashSet<>();
    for (int i = 0; i < reaches.size() + verdicts.size(); i++) {
      Reach reach = i < reaches.size() ? reaches.get(i) : earlier(i - reaches.size(), byClaims);
      all |= reach.effects() & ~(i < reaches.size() ? 0 : Effects.UNVERIFIABLE);
      uses.addAll(reach.settings(), 0);
      sequences.addAll(reach.sequences());
    }
    all |= (all & Effects.OPAQUE) == 0 ? 0 : Effects.ofArguments(argumentEffects, all);
    return new Summary(
        withFormerBodies(all), uses, sequences, failed || (flow & Flow.ROLLS_BACK) != 0);
  }

  private Reach earlier(int index, boolean byClaims) {
    return byClaims ? claims.insteadOf(verdicts.get(index)) : verdicts.get(index);
  }

  private int effectsOf(@Nullable Reach reach, int ignored) {
    return reach == null || !reach.settings().allMatch(SettingUses.CHANGED, isNothingNew)
        ? Effects.UNRESOLVED
        : reach.effects() & ~ignored;
  }

  private void addSettings(SettingUses more) {
    if (more != SettingUses.NONE) {
      settings = settings == SettingUses.NONE ? new SettingUses() : settings;
      settings.addAll(more, 0);
    }
  }

  /**
   * Drops repeated statements. Past the bound, all count as unread, and one text with their names
   * stands for them.
   */
  private void compact() {
    Set<Analysis> distinct = new LinkedHashSet<>(analyses);
    analyses.clear();
    verdicts.compact(MAX_ANALYSES);
    bytes = distinct.stream().mapToLong(Analysis::weight).sum();
    if (distinct.size() > MAX_ANALYSES || bytes > MAX_BYTES) {
      noteDropped();
      Set<String> names = new LinkedHashSet<>();
      for (Analysis analysis : distinct) {
        addSettings(analysis.settings());
        names.addAll(analysis.names());
        noteArgument(analysis.quoted());
      }
      analyses.add(Analyzer.naming(names));
      bytes = analyses.get(0).weight();
    } else {
      analyses.addAll(distinct);
    }
    compactAt = Math.max(FIRST_COMPACTION, 2 * analyses.size());
  }
}
