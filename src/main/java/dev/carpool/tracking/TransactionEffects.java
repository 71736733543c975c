package dev.carpool.tracking;

import dev.carpool.catalog.Reach;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Pin;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.sql.StatementKind;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Set;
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
          | Effects.READS_SEQUENCE
          | Effects.WRITES
          | Effects.UNKNOWN
          | Effects.UNSHAREABLE
          | Effects.CLOCK_LITERAL;

  /** What is assumed of code that was not read. */
  public static final int UNREAD = Effects.RUNS_UNSEEN_CODE | Effects.UNKNOWN;

  private static final int MAX_ANALYSES = 4096;
  private static final int MAX_SETTINGS = 1000;

  /**
   * All that the statements reach.
   *
   * @param sequences null if any sequence may have advanced
   * @param resetsUnseen a setting may have been reset where Carpool could not follow it at once
   */
  public record Summary(
      int effects, Set<String> settings, @Nullable Set<Long> sequences, boolean resetsUnseen) {
    public boolean has(int bits) {
      return (effects & bits) != 0;
    }
  }

  private final Session session;
  private final PoolGroup group;
  private final ArrayList<Analysis> analyses = new ArrayList<>(0);
  private final Set<String> settings = new LinkedHashSet<>(0);
  private final Set<String> prepared = new LinkedHashSet<>(0);
  private int effects;
  private int compactAt = 32;

  public TransactionEffects(Session session, PoolGroup group) {
    this.session = session;
    this.group = group;
  }

  public void note(Analysis analysis) {
    effects |= analysis.effects();
    if (analyses.isEmpty() || analyses.get(analyses.size() - 1) != analysis) {
      analyses.add(analysis);
      if (analyses.size() >= compactAt) {
        compact();
      }
    }
  }

  public void note(int bits) {
    effects |= bits;
  }

  /** A name that is not on record is an error, unless the server has one that was never read. */
  public void noteUnknownStatement() {
    if (session.pins.contains(Pin.PREPARED_STATEMENT) || shows(Effects.PREPARES | Effects.OPAQUE)) {
      note(UNREAD);
    }
  }

  /** A statement that was not read may have done anything, for good. */
  public void noteOversized() {
    group.pin(session, Pin.OVERSIZED_STATEMENT, true);
    note(UNREAD | Effects.DDL);
  }

  /** Records a setting that a Bind's parameter names; null if the parameter could not be read. */
  public void noteBoundSetting(@Nullable String name) {
    if (name == null || !name.chars().allMatch(c -> c < 128)) {
      note(Effects.COMPUTED_SETTING);
      return;
    }
    String setting = name.toLowerCase(Locale.ROOT);
    noteSetting(setting);
    note(setting.equals("seed") ? Effects.SEED : 0);
    note(Effects.PARSE_SETTINGS.contains(setting) ? Effects.SETS_PARSE : 0);
  }

  private void noteSetting(String name) {
    if (settings.size() < MAX_SETTINGS) {
      settings.add(name);
    } else if (!settings.contains(name)) {
      effects |= Effects.COMPUTED_SETTING;
    }
  }

  /** Records a name that PREPARE made. */
  public void notePrepared(String name) {
    if (prepared.size() < MAX_ANALYSES) {
      prepared.add(name);
    }
  }

  Set<String> prepared() {
    return prepared;
  }

  /** For effects that last a whole session, once its DDL has been announced. */
  public void forgetDdl() {
    effects &= ~Effects.DDL;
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

  List<Analysis> analyses() {
    return analyses;
  }

  /** The effects, or {@link Effects#UNRESOLVED} if the catalog must be asked first. */
  int knownEffects() {
    int all = effects;
    for (int i = 0; i < analyses.size() && all != Effects.UNRESOLVED; i++) {
      all |= group.catalog().effects(analyses.get(i));
    }
    return all;
  }

  /** Goes by the latest verdicts, however old; null if some statement has had none. */
  public @Nullable Summary lastKnown() {
    List<Reach> reaches = new ArrayList<>();
    for (Analysis analysis : analyses) {
      Reach reach = group.catalog().lastKnown(analysis);
      if (reach == null) {
        return null;
      }
      reaches.add(reach);
    }
    return summarize(reaches);
  }

  /** {@code reaches} has one for each of {@link #analyses}. */
  Summary summarize(List<Reach> reaches) {
    int all = effects;
    Set<String> names = new LinkedHashSet<>(settings);
    Set<Long> sequences = new HashSet<>();
    boolean resetsUnseen = false;
    for (int i = 0; i < reaches.size(); i++) {
      Reach reach = reaches.get(i);
      all |= reach.effects();
      names.addAll(reach.settings());
      sequences.addAll(reach.sequences());
      resetsUnseen |=
          (reach.effects() & Effects.RESETS) != 0 && analyses.get(i).commands().isEmpty();
    }
    return new Summary(
        all, names, (all & Effects.ANY_SEQUENCE) == 0 ? sequences : null, resetsUnseen);
  }

  /** Whether nothing but BEGIN and plain reads was sent, so that sending it again is harmless. */
  public boolean isRepeatable() {
    return Effects.isPlainRead(effects & ~Effects.UNSHAREABLE)
        && analyses.stream()
            .allMatch(
                analysis -> {
                  Reach reach = group.catalog().lastKnown(analysis);
                  return (analysis.kind() == StatementKind.BEGIN && analysis.statements() == 1)
                      || (reach != null && Effects.isPlainRead(reach.effects()));
                });
  }

  public void clear() {
    analyses.clear();
    settings.clear();
    prepared.clear();
    effects = 0;
    if (compactAt > 32) {
      compactAt = 32;
      analyses.trimToSize();
    }
  }

  /** Past the bound, what the dropped statements reach is assumed to be anything. */
  private void compact() {
    Set<Analysis> distinct = new LinkedHashSet<>(analyses);
    analyses.clear();
    if (distinct.size() > MAX_ANALYSES) {
      effects |= UNREAD;
      distinct.forEach(analysis -> analysis.settings().forEach(this::noteSetting));
    } else {
      analyses.addAll(distinct);
    }
    compactAt = Math.max(32, 2 * analyses.size());
  }
}
