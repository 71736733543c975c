package dev.carpool.relay;

import dev.carpool.protocol.Messages;
import dev.carpool.protocol.Reply;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Rewrite;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.tracking.TransactionEffects;
import java.util.Set;

/** Relays FunctionCall, which names its function by OID. Belongs to the client's event loop. */
final class FunctionCallRelay {
  /** The OIDs of the large-object functions, which are all that drivers call by FunctionCall. */
  private static final Set<Integer> LARGE_OBJECT_FUNCTIONS =
      Set.of(
          715, 952, 953, 954, 955, 956, 957, 958, 964, 1004, 3170, 3171, 3172, 3457, 3458, 3459,
          3460);

  private static final int SETSEED = 1599;
  private static final int SET_CONFIG = 2078;
  private static final int FIRST_USER_OID = 16384;

  private final Pipeline pipeline;
  private final RequestReader requests;
  private final ResponseWriter responses;
  private final Session session;
  private final PoolGroup group;
  private final TransactionEffects effects;
  private final Statements statements;
  private final Reply ready;

  /** {@code ready} serves the end of a request. */
  FunctionCallRelay(
      Pipeline pipeline,
      RequestReader requests,
      ResponseWriter responses,
      Session session,
      PoolGroup group,
      TransactionEffects effects,
      Statements statements,
      Reply ready) {
    this.pipeline = pipeline;
    this.requests = requests;
    this.responses = responses;
    this.session = session;
    this.group = group;
    this.effects = effects;
    this.statements = statements;
    this.ready = ready;
  }

  /** Whether the present call is of a function whose effects are not known. */
  boolean isUnread() {
    return !LARGE_OBJECT_FUNCTIONS.contains(functionOid());
  }

  /** Consumes the present call, or returns false if it must wait and be offered again. */
  boolean send() {
    int oid = functionOid();
    ProcessFunctionCall call = ProcessFunctionCall.of(oid, requests, responses);
    if (call != null && !pipeline.isBatchOpen()) {
      return select(call);
    }
    if (LARGE_OBJECT_FUNCTIONS.contains(oid)) {
      effects.note(Effects.WRITES);
    } else if (oid == SET_CONFIG
        || oid == SETSEED
        || Integer.toUnsignedLong(oid) >= FIRST_USER_OID) {
      effects.note(TransactionEffects.UNREAD | Effects.COMPUTED_SETTING);
    } else {
      effects.note(TransactionEffects.UNREAD);
    }
    pipeline.forward(ready, null);
    return true;
  }

  private boolean select(ProcessFunctionCall call) {
    byte[] sql = Messages.bytes(call.sql());
    Analysis analysis = group.statementCache.analyze(sql, 0, sql.length, session.parseContext());
    if (!statements.prepareToRun(analysis)) {
      return false;
    }
    statements.sent(analysis);
    Rewrite rewrite = new Rewrite(sql);
    statements.edit(analysis, rewrite);
    pipeline.server().statements.runOnce(Messages.wire(rewrite.apply()), call);
    pipeline.server().sync(ready, null);
    pipeline.drop();
    return true;
  }

  private int functionOid() {
    return requests.end() - requests.body() < 4 ? 0 : requests.in().getInt(requests.body());
  }
}
