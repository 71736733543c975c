package dev.carpool.relay;

import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.routing.PoolGroup;
import dev.carpool.routing.Poolers;
import dev.carpool.session.LoginIds;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.Rewrite;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Command;
import dev.carpool.sql.Flow;
import dev.carpool.sql.ProcessCall;
import java.nio.ByteBuffer;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Collectors;

/**
 * Makes the calls that give or take a process ID speak of clients, by the IDs that they got at
 * login. What it finds out holds for the client's present message. Belongs to its event loop.
 */
final class ProcessCalls {
  private static final int MAX_ADDED_BYTES = 4 << 20;

  /** An argument that only PostgreSQL can evaluate. */
  private static final long ANY = -1;

  private final Pipeline pipeline;
  private final RequestReader requests;
  private final Session session;
  private final PoolGroup group;
  private final SqlNamedStatements sqlNames;
  private final ClientSignals signals;
  private List<Poolers.Client> targets = List.of();
  private byte status;

  ProcessCalls(
      Pipeline pipeline,
      RequestReader requests,
      ResponseWriter responses,
      Session session,
      PoolGroup group,
      SqlNamedStatements sqlNames) {
    this.pipeline = pipeline;
    this.requests = requests;
    this.session = session;
    this.group = group;
    this.sqlNames = sqlNames;
    signals = new ClientSignals(pipeline, responses, session, group);
  }

  void transactionBegins() {
    targets = List.of();
    signals.transactionBegins();
  }

  /** Starts what must end before a Query or Bind is sent, and says whether it must wait. */
  boolean sendFor(Analysis analysis) {
    if (analysis.processCalls().isEmpty() && analysis.commands().isEmpty()) {
      return false;
    }
    Map<String, Integer> byName = runByName(analysis);
    Set<Long> arguments = new HashSet<>();
    boolean tellsOwn = false;
    for (ProcessCall call : analysis.processCalls()) {
      tellsOwn |= call.argument() == null;
      arguments.add(valueOf(call, true));
    }
    for (String name : byName.keySet()) {
      statement(name).analysis().processCalls().forEach(c -> arguments.add(valueOf(c, false)));
    }
    Set<Integer> ids =
        arguments.stream()
            .filter(LoginIds::isLoginId)
            .map(Long::intValue)
            .collect(Collectors.toSet());
    targets = List.of();
    status = pipeline.status(session);
    if (arguments.contains(ANY) || !ids.isEmpty()) {
      ServerConnection server = pipeline.server();
      server.holdReplies(
          group
              .poolers
              .find(server.address(), arguments.contains(ANY) ? null : ids)
              .andThen(found -> targets = found.succeeded() ? found.result() : List.of()));
    } else if (byName.isEmpty() && !(tellsOwn && pipeline.owesEarlierRequest())) {
      return false;
    }
    pipeline.afterHelpers(
        () -> {
          status = pipeline.status(session);
          signals.askRights(targets, canRunHelpers());
          if (canRunHelpers()) {
            byName.forEach(this::expose);
          }
        });
    return true;
  }

  /** Adds the edits for the present message's own text. */
  void edit(Analysis analysis, Rewrite rewrite) {
    edit(analysis, rewrite, 0, 0);
  }

  private void edit(Analysis analysis, Rewrite rewrite, int offset, int flowBefore) {
    int added = 0;
    for (ProcessCall call : analysis.processCalls()) {
      String branches = added > MAX_ADDED_BYTES ? "" : branches(call, flowBefore);
      if (!branches.isEmpty()) {
        added += branches.length();
        // A CASE takes its column name from its ELSE, and a CAST may stand wherever a function may.
        String type = call.argument() == null ? "int4" : "bool";
        int start = offset + call.start();
        int end = offset + call.end();
        rewrite.replace(start, start, " CAST(CASE" + branches + " ELSE ");
        rewrite.replace(end, end, " END AS pg_catalog." + type + ")");
      }
    }
  }

  private String branches(ProcessCall call, int flowBefore) {
    ProcessCall.Argument argument = call.argument();
    if (argument != null) {
      long literal = argument.literal();
      return signals.branches(
          call,
          targets.stream().filter(target -> literal < 0 || target.processId() == literal).toList(),
          canRunHelpers());
    }
    int flow = Flow.then(flowBefore, call.flow());
    boolean outside =
        (flow & Flow.CLOSES) != 0
            || ((flow & Flow.OPENS) == 0 && status == ServerMessage.NO_TRANSACTION);
    return outside ? " WHEN true THEN " + session.processId() : "";
  }

  /**
   * The statements with such calls that will run under their own names, and the flow up to each.
   */
  private Map<String, Integer> runByName(Analysis analysis) {
    Map<String, Integer> names = new LinkedHashMap<>();
    for (Command command : analysis.commands()) {
      PreparedStatement statement = session.statements.get(command.name());
      if (command.kind() == Command.Kind.EXECUTE
          && statement != null
          && !statement.analysis().processCalls().isEmpty()) {
        names.putIfAbsent(command.name(), command.flow());
      }
    }
    if (requests.type() == ClientMessage.BIND) {
      int start = afterString(requests.body());
      String name = session.statements.name(requests.in(), start, afterString(start) - 1);
      PreparedStatement bound = session.statements.get(name);
      if (bound != null && bound.kind() == PreparedStatement.Kind.SQL) {
        names.put(name, 0);
      }
    }
    return names;
  }

  private void expose(String name, int flowBefore) {
    PreparedStatement statement = session.statements.get(name);
    if (statement == null) {
      return;
    }
    byte[] sql = statement.sql();
    int body =
        statement.kind() == PreparedStatement.Kind.SQL
            ? group
                .statementCache
                .analyze(sql, 0, sql.length, statement.context())
                .commands()
                .get(0)
                .bodyStart()
            : 0;
    Rewrite rewrite = new Rewrite(sql);
    edit(statement.analysis(), rewrite, body, flowBefore);
    sqlNames.exposeEdited(name, rewrite.apply());
  }

  /** The process ID that a call will signal; zero for none. */
  private long valueOf(ProcessCall call, boolean isBound) {
    ProcessCall.Argument argument = call.argument();
    if (argument == null) {
      return 0;
    }
    if (argument.literal() >= 0) {
      return argument.literal();
    }
    String value =
        isBound && requests.type() == ClientMessage.BIND
            ? Messages.parameter(
                requests.in(),
                afterString(afterString(requests.body())),
                requests.end(),
                argument.parameter())
            : null;
    // As text a login ID has ten digits, so the length tells the format of any that matters.
    return value == null ? ANY : number(value, value.length() < 10);
  }

  /** The value of an int4 or int8 argument, or a negative number if it cannot be read. */
  static long number(String value, boolean binary) {
    ByteBuffer bytes = ByteBuffer.wrap(Messages.bytes(value));
    if (binary && value.length() == Integer.BYTES) {
      return bytes.getInt();
    }
    if (binary && value.length() == Long.BYTES) {
      return bytes.getLong();
    }
    return value.matches("[0-9]{1,10}") ? Long.parseLong(value) : ANY;
  }

  private boolean canRunHelpers() {
    return status != ServerMessage.FAILED_TRANSACTION;
  }

  private PreparedStatement statement(String name) {
    return Objects.requireNonNull(session.statements.get(name));
  }

  private int afterString(int at) {
    return Messages.stringEnd(requests.in(), at, requests.end()) + 1;
  }
}
