package dev.carpool.relay;

import dev.carpool.catalog.Catalog;
import dev.carpool.catalog.Reach;
import dev.carpool.notify.Notifiers;
import dev.carpool.protocol.Messages;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.BoundSettings;
import dev.carpool.session.Parameters;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.Rewrite;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Analyzer;
import dev.carpool.sql.Effects;
import dev.carpool.sql.SettingUses;
import dev.carpool.tracking.TransactionEffects;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;

/**
 * What is done for each statement, whichever message brings it: the helpers that must end before
 * it, the record of what it may do, and the edits to its text. Belongs to the client's event loop.
 */
final class Statements {
  private static final int MAX_ARGUMENT_BYTES = 64 * 1024;

  private final Pipeline pipeline;
  private final RequestReader requests;
  private final Session session;
  private final Notifiers notifiers;
  private final Catalog catalog;
  private final TransactionEffects effects;
  private final SqlNamedStatements sqlNames;
  private final StartupValues startupValues;
  private final RolePlans rolePlans;
  private final VariableTypes variableTypes;
  private final SettingReads settingReads;
  private final SequenceCalls sequenceCalls;
  private final ProcessCalls processCalls;
  private final DatabaseCommands databaseCommands;
  private final StatementListing listing;
  private final EarlierEnd earlierEnd;

  Statements(
      Pipeline pipeline,
      RequestReader requests,
      ResponseWriter responses,
      Session session,
      PoolGroup group,
      TransactionEffects effects,
      SqlNamedStatements sqlNames,
      EarlierEnd earlierEnd) {
    this.pipeline = pipeline;
    this.requests = requests;
    this.session = session;
    this.notifiers = group.notifiers;
    this.catalog = group.catalog;
    this.effects = effects;
    this.sqlNames = sqlNames;
    this.earlierEnd = earlierEnd;
    startupValues = new StartupValues(pipeline, session, group);
    rolePlans = new RolePlans(pipeline, session, group);
    variableTypes = new VariableTypes(pipeline, session, group);
    settingReads = new SettingReads(pipeline, session, group, effects);
    sequenceCalls = new SequenceCalls(pipeline, session, group, effects);
    processCalls = new ProcessCalls(pipeline, requests, responses, session, group, sqlNames);
    databaseCommands = new DatabaseCommands(pipeline, session, group);
    listing = new StatementListing(pipeline, session, sqlNames);
  }

  void transactionBegins() {
    startupValues.transactionBegins();
    rolePlans.transactionBegins();
    variableTypes.transactionBegins();
    processCalls.transactionBegins();
  }

  Parameters reported() {
    return startupValues.correct(pipeline.server().reported());
  }

  boolean holdsNextBatch() {
    return startupValues.holdsNextBatch();
  }

  /** Sends what a Parse or Describe needs; false if the client's message must wait for that. */
  boolean prepareToRead(Analysis analysis) {
    return prepare(analysis, false);
  }

  /** The same, for a Query or Bind. */
  boolean prepareToRun(Analysis analysis) {
    return !earlierEnd.holds(analysis, pipeline.server()) && prepare(analysis, true);
  }

  /** The same, for a message whose code is not read. */
  boolean prepareUnread() {
    if (earlierEnd.holds(null, pipeline.server())) {
      return false;
    }
    boolean sent = sequenceCalls.sendFor(null);
    if (sent) {
      pipeline.awaitHelpers();
    }
    return !sent;
  }

  /** Records a Query that is being sent. */
  void sent(Analysis analysis) {
    sent(analysis, SettingUses.NONE, Unpooled.EMPTY_BUFFER, 0, 0);
  }

  /** Records a Bind whose formats start at {@code at}. The caller releases the buffer. */
  void bound(PreparedStatement statement, ByteBuf in, int at, int end) {
    Analysis analysis = statement.analysis();
    // What PREPARE made is bound as it stands.
    SettingUses bound =
        statement.kind() == PreparedStatement.Kind.SQL
            ? BoundSettings.unread(analysis)
            : BoundSettings.of(analysis, in, at, end);
    sent(analysis, bound, in, at, end);
    effects.noteBound(bound);
    Reach reach = catalog.lastKnown(analysis);
    if (reach == null || (reach.effects() & Effects.OPAQUE) != 0) {
      Messages.forEachParameter(
          in,
          at,
          end,
          MAX_ARGUMENT_BYTES,
          value ->
              effects.noteArgument(Analyzer.argument(value, session.parseContext().dialect())));
    }
    if (requests.length() > MAX_ARGUMENT_BYTES
        && (reach == null || (reach.effects() & Effects.RUNS_DATA) != 0)) {
      requests.watch(new LateArguments(effects, MAX_ARGUMENT_BYTES));
    }
  }

  /** Whether {@link #portalBound} and {@link #portalRuns} must be called. */
  boolean followsPortals() {
    return startupValues.hasDoubts();
  }

  void portalBound(String portal) {
    startupValues.bound(portal);
  }

  void portalRuns(String portal) {
    startupValues.executes(portal);
  }

  /** Records a statement that an EXECUTE may run. */
  void executed(Analysis analysis) {
    SettingUses arguments = BoundSettings.unread(analysis);
    record(analysis, arguments, Unpooled.EMPTY_BUFFER, 0, 0);
    effects.noteBound(arguments);
  }

  /** Whether the text may need {@link #edit}. */
  boolean isEdited(Analysis analysis) {
    return !analysis.sequenceCalls().isEmpty()
        || !analysis.processCalls().isEmpty()
        || startupValues.edits()
        || owesPlanDiscard(analysis);
  }

  /** Whether a Query needs DISCARD PLANS behind its first statement. */
  boolean owesPlanDiscard(Analysis analysis) {
    return rolePlans.owesDiscard() && analysis.statements() > 1;
  }

  /** Adds the edits that answer, for this client, what the text asks of its backend. */
  void edit(Analysis analysis, Rewrite rewrite) {
    if (!analysis.sequenceCalls().isEmpty()) {
      sequenceCalls.answer(analysis, rewrite);
    }
    processCalls.edit(analysis, rewrite);
    startupValues.edit(rewrite);
  }

  private void sent(Analysis analysis, SettingUses bound, ByteBuf bind, int at, int end) {
    pipeline.runs(analysis);
    startupValues.findFallbacks(analysis, bind, at, end);
    record(analysis, bound, bind, at, end);

    if (session.isSessionMode() || mayNotify(analysis)) {
      notifiers.mayNotify(pipeline.server(), session.processId());
    }
    if ((analysis.effects() & Effects.LISTEN) != 0 && session.isSessionMode()) {
      notifiers.willListen(pipeline.server(), true);
    }
  }

  private void record(Analysis analysis, SettingUses bound, ByteBuf bind, int at, int end) {
    effects.note(analysis);
    startupValues.sent(analysis, bound);
    rolePlans.sent(analysis, bound, bind, at, end);
    settingReads.sent(analysis, bound);
    variableTypes.sent(analysis, bound);
    // Without room for the premises, all routines are surveyed.
    if (session.premises.isFull()) {
      effects.noteDropped();
    }
  }

  private boolean mayNotify(Analysis analysis) {
    Reach reach = catalog.lastKnown(analysis);
    return reach == null
        || ((reach.effects() | analysis.effects()) & Notifiers.MAY_NOTIFY) != 0
        || !analysis.commands().isEmpty();
  }

  private boolean prepare(Analysis analysis, boolean runs) {
    boolean sent = false;
    if (!pipeline.wasHelped()) {
      if (runs) {
        startupValues.admit(analysis);
        settingReads.admit(analysis);
        variableTypes.admit(analysis);
      }
      if (pipeline.hasFailed()) {
        return false;
      }
      sent = startupValues.sendFor();
      sent |= runs && rolePlans.sendFor(analysis);
      sent |= runs && settingReads.sendFor(analysis);
      sent |= runs && variableTypes.sendFor(analysis);
      sent |= sqlNames.sendFor(analysis);
      sent |= runs && listing.sendFor(analysis);
      sent |= runs && processCalls.sendFor(analysis);
      sent |= runs && databaseCommands.sendFor(analysis);
    }
    sent |= runs && sequenceCalls.sendFor(analysis);
    if (sent) {
      pipeline.awaitHelpers();
    }
    return !sent;
  }
}
