package dev.carpool.frontend;

import dev.carpool.protocol.ServerMessage;
import dev.carpool.relay.ResponseWriter;
import dev.carpool.routing.CertainStatements;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.DeferredBegin;
import dev.carpool.session.Parameters;
import dev.carpool.session.RequestPreview;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.SettingStatement;
import dev.carpool.sql.SettingStatement.Assignment;
import dev.carpool.sql.SettingUses;
import dev.carpool.sql.StatementKind;
import dev.carpool.stats.Counter;
import java.util.Locale;
import java.util.Map;

/**
 * Answers a client's {@link CertainStatements} with no server, and records in its session what its
 * next restore must apply. Belongs to the client's event loop.
 */
public final class EarlyAnswers {
  public static final Counter SETTINGS =
      Counter.of(
          "early_settings",
          "Settings that were answered at once, and applied with the next statement.");
  public static final Counter ENDS =
      Counter.of(
          "early_ends",
          "Transactions that only read, whose COMMIT or ROLLBACK was answered at once.");

  private final PoolGroup group;
  private final Session session;
  private final RequestPreview preview;
  private final ResponseWriter responses;

  EarlyAnswers(PoolGroup group, Session session, RequestPreview preview, ResponseWriter responses) {
    this.group = group;
    this.session = session;
    this.preview = preview;
    this.responses = responses;
  }

  /** The command that the previewed COMMIT or ROLLBACK is, however it is spelled. */
  static String endOf(Analysis statement) {
    return statement.kind() == StatementKind.COMMIT ? "COMMIT" : "ROLLBACK";
  }

  /**
   * Consumes the previewed statement, writes all its replies but ReadyForQuery, and gives the
   * status for that.
   */
  byte answer(Analysis statement, long now) {
    SettingStatement setting = preview.setting();
    if (setting != null) {
      reply(setting.isCall() ? "SELECT 1" : "SET");
      setting.assignments().forEach(this::assign);
      group.stats.count(SETTINGS);
    } else if (statement.endsTransaction()) {
      reply(endOf(statement));
      responses.reportAsBeforeTransaction();
      session.deferredBegin(null);
      group.stats.count(ENDS);
    } else {
      reply(
          statement.shape().toLowerCase(Locale.ROOT).contains("start")
              ? "START TRANSACTION"
              : "BEGIN");
      session.deferredBegin(new DeferredBegin(statement, now));
    }
    return session.deferredBegin() == null
        ? ServerMessage.NO_TRANSACTION
        : ServerMessage.IN_TRANSACTION;
  }

  private void reply(String tag) {
    preview.answer(responses.out.buffer(), tag);
    preview.consume();
  }

  /** A custom setting exists for good, even after a value for one transaction. */
  private void assign(Assignment setting) {
    String name = setting.name();
    session.unseen.decide(name);
    DeferredBegin begin = session.deferredBegin();
    if (begin == null) {
      session.carry(Map.of(name, setting.value()));
    } else {
      begin.add(setting);
      if (SettingUses.isCustom(name) && !session.defines(name)) {
        session.carry(Map.of(name, Parameters.UNSET));
      }
    }
    if (session.reported().get(name) != null) {
      responses.report(session.reportedWith(name, setting.value()));
    }
  }
}
