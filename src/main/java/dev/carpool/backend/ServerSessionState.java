package dev.carpool.backend;

import dev.carpool.session.Parameters;
import dev.carpool.session.Session;
import dev.carpool.sql.Effects;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** What past clients have left on a server connection. Belongs to its event loop. */
public final class ServerSessionState {
  /** Owns the plans of shared reads, in place of a client. */
  public static final long SHARED_READS = -1;

  public final BackendTraits traits = new BackendTraits();
  public final ServerSequences sequences = new ServerSequences();

  public final PlanRoles localRoles = new PlanRoles();

  private Parameters settings = Parameters.NONE;

  /** The id of the last client; zero for none, or for shared reads. */
  private long client;

  private @Nullable Parameters sharedUnder;
  private boolean suspect;

  /** Those whose unread code may have called setseed. */
  final Authors seeders = new Authors();

  private boolean restoring;
  private Object tenure = new Object();
  private boolean skewedPlans;

  /** The client whose channels it listens on, or zero, and which version of them. */
  private long listener;

  private long channelsVersion;
  private boolean strays;

  /** The client for which alone some cached plan is right, or zero. */
  private long plansOwner;

  /** Those whose routines have left plans. */
  private final Authors planners = new Authors();

  /** The settings under which routines' cached plans read their literals, if any did. */
  private @Nullable Map<String, String> planLiterals;

  /** The roles whose right to use schemas routines' cached plans have checked, if any ran. */
  private @Nullable Parameters planRoles;

  /** As {@link Session#settings}. */
  public Parameters settings() {
    return settings;
  }

  public void settingsAre(Parameters present) {
    change(present);
    present.asMap().keySet().forEach(traits::define);
  }

  /** Records the read queue whose settings it has, apart from those that differ by tenant. */
  public void sharedUnder(Parameters queue) {
    sharedUnder = queue;
  }

  /** The settings of that read queue, or else its own. */
  public Parameters settingsToMatch() {
    return sharedUnder != null ? sharedUnder : settings;
  }

  /** Whether nobody has used the connection since this client did. */
  public boolean lastServed(Session session) {
    return client == session.id();
  }

  /** Whether the connection still holds something of this client's that is worth coming back to. */
  public boolean belongsTo(Session session) {
    return lastServed(session) || sequences.areOf(session) || listener == session.id();
  }

  /** Whether it listens on this client's channels and no others. */
  public boolean hasChannelsOf(Session session) {
    return session.channels.isEmpty()
        ? listener == 0
        : listener == session.id() && channelsVersion == session.channelsVersion();
  }

  public void channelsAreOf(Session session) {
    listener = session.channels.isEmpty() ? 0 : session.id();
    channelsVersion = session.channelsVersion();
  }

  /** Whether a notification that arrives now is for channels that a restore is dropping. */
  boolean hasStrays() {
    return strays;
  }

  boolean hasChannels() {
    return listener != 0;
  }

  void channelsDropped() {
    strays = true;
    listener = 0;
  }

  /** Records that the last client ran something unknown, so nobody else may come before a scrub. */
  public void noteUnknownCode() {
    suspect = true;
  }

  /**
   * Records that the client's code may have seeded the random numbers unnoticed, which no reset
   * undoes.
   */
  public void noteUnreadCode(Session session) {
    seeders.add(session.id());
  }

  /**
   * Records the plans that statements with these effects left. They have read literals and checked
   * USAGE of schemas under the session's settings, or are right for their owner alone.
   *
   * @param owner the session's id, or {@link #SHARED_READS}
   */
  public void notePlans(long owner, Session session, int effects) {
    boolean routines = (effects & (Effects.RUNS_ROUTINE | Effects.UNKNOWN | Effects.OPAQUE)) != 0;
    if (routines) {
      boolean mixed = planRoles != null && !hasSameRoles(planRoles, session.settings());
      // A temporary table can hide one that a plan refers to, and nothing invalidates the plan.
      plansOwner = mixed || traits.hadTemp() ? owner : plansOwner;
      planRoles = session.settings();
      if ((effects & Effects.RUNS_ROUTINE) != 0
          || (effects & (Effects.OPAQUE | Effects.DDL)) == Effects.OPAQUE) {
        planners.add(owner);
      }
      if ((effects & Effects.SETS_LOCAL) == 0) {
        localRoles.add(PlanRoles.OF_SESSION);
      }
    }
    if ((effects & (Effects.KEEPS_LITERALS | Effects.KEEPS_OWN_VALUES)) != 0) {
      Map<String, String> literals = session.parseContext().literals();
      if ((effects & (Effects.KEEPS_OWN_VALUES | Effects.SETS_PARSE)) != 0
          || (planLiterals != null && !planLiterals.equals(literals))) {
        plansOwner = owner;
      }
      planLiterals = literals;
    }
  }

  /** Whether a restore has been sent whose end is not yet confirmed. */
  public boolean isRestoring() {
    return restoring;
  }

  /** Stands for the time since the last scrub, in which no unknown setting has been reset. */
  public Object tenure() {
    return tenure;
  }

  /** Records a scrub, or DISCARD ALL. */
  public void scrubbed() {
    change(traits.resetValues());
    client = 0;
    tenure = new Object();
    suspect = false;
    listener = 0;
  }

  /** Whether routines that another client ran may have left plans. */
  public boolean hasStrangersPlansFor(Session session) {
    return planners.hasStrangersFor(session);
  }

  public void plansDiscarded() {
    planners.clear();
    plansOwner = 0;
    planLiterals = null;
    planRoles = null;
    localRoles.clear();
  }

  boolean hasWrongPlansFor(long owner, Session session) {
    if (owner == SHARED_READS && !localRoles.areAmong(Set.of(), PlanRoles.OF_SESSION)) {
      return true;
    }
    if (plansOwner == 0 && planRoles != null && !hasSameRoles(planRoles, session.settings())) {
      return true;
    }
    if (plansOwner != 0 || planLiterals == null) {
      return plansOwner != 0 && plansOwner != owner;
    }
    return !planLiterals.equals(session.parseContext().literals());
  }

  private static boolean hasSameRoles(Parameters one, Parameters other) {
    return one == other
        || (Objects.equals(one.get("role"), other.get("role"))
            && Objects.equals(
                one.get("session_authorization"), other.get("session_authorization")));
  }

  /** Whether, since the last call, settings have gone that a kept plan would preserve. */
  boolean takeSkewedPlans() {
    boolean skewed = skewedPlans;
    skewedPlans = false;
    return skewed;
  }

  boolean needsScrubFor(long next) {
    return suspect && client != next;
  }

  void serves(long next) {
    client = next;
  }

  void restoring(boolean unconfirmed) {
    restoring = unconfirmed;
    strays &= unconfirmed;
  }

  /** Even a plan without tables keeps the choice of JIT, which costs decide, and of workers. */
  private void change(Parameters next) {
    if (next != settings) {
      for (String name : settings.asMap().keySet()) {
        skewedPlans |=
            (name.endsWith("_cost") || name.contains("_parallel_"))
                && !Objects.equals(settings.get(name), next.get(name));
      }
      settings = next;
      sharedUnder = null;
    }
  }
}
