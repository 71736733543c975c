package dev.carpool.relay;

import dev.carpool.backend.HelperQuery;
import dev.carpool.backend.PlanRoles;
import dev.carpool.backend.Restore;
import dev.carpool.backend.ServerConnection;
import dev.carpool.catalog.Reach;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.BoundSettings;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Command;
import dev.carpool.sql.Effects;
import dev.carpool.sql.Flow;
import dev.carpool.sql.SettingCall;
import dev.carpool.sql.SettingUses;
import dev.carpool.sql.Use;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import java.util.HashSet;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Follows the role inside a transaction, because a routine's plan checks USAGE of schemas only
 * under the role that made it. A client's routines meet only plans of their present role, or of one
 * under which the client has itself run routines. Belongs to the client's event loop.
 */
final class RolePlans {
  private static final int RUNS_ROUTINES = Effects.RUNS_ROUTINE | Effects.UNKNOWN;

  private final Pipeline pipeline;
  private final Session session;
  private final PoolGroup group;
  private final Set<String> used = new HashSet<>(0);
  private String role = PlanRoles.OF_SESSION;
  private boolean owed;

  /** A statement that had no verdict may have changed the role through a routine. */
  private boolean doubted;

  RolePlans(Pipeline pipeline, Session session, PoolGroup group) {
    this.pipeline = pipeline;
    this.session = session;
    this.group = group;
  }

  void transactionBegins() {
    doubted = false;
    role = PlanRoles.OF_SESSION;
    owed = false;
  }

  /** Sends the helper that must end before a statement runs, and says whether it sent one. */
  boolean sendFor(Analysis analysis) {
    ServerConnection server = pipeline.server();
    Reach reach = group.catalog.lastKnown(analysis);
    owed = false;
    if (session.isSessionMode()
        || !mayRunRoutines(analysis, reach)
        || server.state.localRoles.areAmong(
            used,
            (doubted || reach == null) && server.state.hasStrangersPlansFor(session)
                ? unknown()
                : roleOf(analysis, SettingUses.NONE, Unpooled.EMPTY_BUFFER, 0, 0))) {
      return false;
    }
    if (server.status() == ServerMessage.FAILED_TRANSACTION) {
      owed = endsMidway(analysis);
      return false;
    }
    group.stats.count(Restore.PLAN_DISCARDS);
    HelperQuery.command(
        server,
        "DISCARD PLANS",
        () -> {
          server.state.plansDiscarded();
          server.statements.plansDiscarded();
        },
        pipeline.helper());
    return true;
  }

  /** Whether the Query must carry the discard, since a failed transaction takes no helper. */
  boolean owesDiscard() {
    return owed;
  }

  private static boolean endsMidway(Analysis analysis) {
    return analysis.statements() > 1 && (analysis.flow() & (Flow.COMMITS | Flow.ROLLS_BACK)) != 0;
  }

  /**
   * Records a statement, whose Bind has its formats at {@code at}. The caller releases the buffer.
   */
  void sent(Analysis analysis, SettingUses bound, ByteBuf bind, int at, int end) {
    Reach reach = group.catalog.lastKnown(analysis);
    role = roleOf(analysis, bound, bind, at, end);
    doubted |= reach == null;
    if (mayRunRoutines(analysis, reach)) {
      pipeline.server().state.localRoles.add(role);
      if (reach != null && used.size() < PlanRoles.MAX_ROLES) {
        used.add(role);
      }
    }
    if ((analysis.flow() & (Flow.COMMITS | Flow.ROLLS_BACK)) != 0
        && !role.equals(PlanRoles.OF_SESSION)) {
      role = unknown();
    }
  }

  private static boolean mayRunRoutines(Analysis analysis, @Nullable Reach reach) {
    return reach == null
        || (reach.effects() & RUNS_ROUTINES) != 0
        || CommandTracker.has(analysis, Command.Kind.EXECUTE);
  }

  /** The role under which a statement's code runs, and which it leaves. */
  private String roleOf(Analysis analysis, SettingUses bound, ByteBuf bind, int at, int end) {
    SettingUses uses = group.catalog.settingsOf(analysis);
    if (!uses.mayHave("role", SettingUses.CHANGED) && !bound.mayHave("role", SettingUses.CHANGED)) {
      return endsMidway(analysis) && !role.equals(PlanRoles.OF_SESSION) ? unknown() : role;
    }
    String taken = null;
    int changes = 0;
    for (SettingCall call : analysis.settingCalls()) {
      if (BoundSettings.nameOf(call, bind, at, end).equals("role")) {
        changes += (call.uses() & SettingUses.FIRST) != 0 ? 1 : 2;
        taken =
            call.value() != null
                ? call.value()
                : comparable(Messages.parameter(bind, at, end, call.valueParameter()));
      }
    }
    boolean certain =
        changes == 1
            && !uses.mayHave("role", SettingUses.MAYBE)
            && !bound.mayHave("role", SettingUses.MAYBE);
    return certain && taken != null && taken.length() < 64 ? taken : unknown();
  }

  /** A parameter, unless its bytes may be another role's name in another client's encoding. */
  private @Nullable String comparable(@Nullable String name) {
    return name == null || Use.isAscii(name) || session.parseContext().dialect().isUtf8()
        ? name
        : null;
  }

  /** No role has such a name, and no other client uses it. */
  private String unknown() {
    return "\0" + session.id();
  }
}
