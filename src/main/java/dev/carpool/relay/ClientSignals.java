package dev.carpool.relay;

import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.Sql;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.routing.PoolGroup;
import dev.carpool.routing.Poolers;
import dev.carpool.session.LoginIds;
import dev.carpool.session.Session;
import dev.carpool.sql.ProcessCall;
import java.nio.charset.StandardCharsets;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.StringJoiner;
import java.util.TreeMap;
import java.util.function.UnaryOperator;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Makes pg_cancel_backend and pg_terminate_backend reach the clients that login IDs name. Belongs
 * to the calling client's event loop.
 *
 * <p>The call is edited so that PostgreSQL still says whether it runs and whether it may. If so, it
 * signals a negative number that stands for the client. PostgreSQL warns that there is no such
 * process; that warning is the cue, and what follows it waits until the client has been struck.
 */
final class ClientSignals {
  /** A condition on the row {@code a} of pg_roles: the session may take that role. */
  static final String MAY_BECOME =
      """
      pg_catalog.pg_has_role(a.oid, CASE WHEN pg_catalog.int4ge(CAST(pg_catalog.current_setting(\
      'server_version_num') AS pg_catalog.int4), 160000) THEN 'SET' ELSE 'MEMBER' END)\
      """;

  /** PostgreSQL's rule, given a condition on the sender and the name of the target's role. */
  private static final String MAY_SIGNAL =
      """
      EXISTS (SELECT FROM pg_catalog.pg_roles a WHERE %s AND (a.rolsuper OR EXISTS (\
      SELECT FROM pg_catalog.pg_roles t WHERE pg_catalog.nameeq(t.rolname, %s) AND NOT t.rolsuper \
      AND (pg_catalog.pg_has_role(a.oid, t.oid, 'USAGE') \
      OR pg_catalog.pg_has_role(a.oid, 'pg_signal_backend', 'USAGE')))))\
      """;

  /** Makes a call with warnings switched on, and is true. */
  private static final String LOUDLY =
      """
      pg_catalog.set_config('client_min_messages', (ARRAY[\
      pg_catalog.current_setting('client_min_messages'), \
      pg_catalog.set_config('client_min_messages', 'warning', true), \
      CAST(%s AS pg_catalog.text)])[1], true) IS NOT NULL\
      """;

  /** Where set_config may not be used, a call is made only if warnings are on already. */
  private static final String IS_HEARD =
      " AND pg_catalog.textne(pg_catalog.current_setting('client_min_messages'), 'error')";

  /** Fails with an error that quotes a name, which says what was denied. */
  private static final String DENY =
      """
      pg_catalog.current_setting(pg_catalog.concat('carpool_may_not_%s_', (SELECT t.rolsuper \
      FROM pg_catalog.pg_roles t WHERE pg_catalog.nameeq(t.rolname, %s)))) IS NULL\
      """;

  private static final Pattern DENIAL = Pattern.compile("carpool_may_not_(cancel|terminate)_(t?)");
  private static final Pattern CUE = Pattern.compile("-([0-9]{10})");

  private final Pipeline pipeline;
  private final ResponseWriter responses;
  private final Session session;
  private final PoolGroup group;

  /** A client can read its edited text and imitate the cue, so only these users are ever struck. */
  private final Set<String> permitted = new HashSet<>(0);

  ClientSignals(Pipeline pipeline, ResponseWriter responses, Session session, PoolGroup group) {
    this.pipeline = pipeline;
    this.responses = responses;
    this.session = session;
    this.group = group;
  }

  void transactionBegins() {
    permitted.clear();
    responses.intercept(null);
  }

  /** Sends helpers that ask which of these users some role of the session may signal. */
  void askRights(List<Poolers.Client> targets, boolean canAsk) {
    permitted.add(group.config().user());
    responses.intercept(this::takes);
    for (String user : targets.stream().map(Poolers.Client::user).distinct().toList()) {
      if (canAsk && !permitted.contains(user)) {
        pipeline.ask(
            "SELECT WHERE " + MAY_SIGNAL.formatted(MAY_BECOME, role(user)),
            row -> permitted.add(user));
      }
    }
  }

  /** The branches of a CASE that stand in for a call if its argument is one of these clients. */
  String branches(ProcessCall call, List<Poolers.Client> targets, boolean wereAsked) {
    ProcessCall.Argument argument = Objects.requireNonNull(call.argument());
    boolean terminates = call.kind() == ProcessCall.Kind.TERMINATE;
    String id = "CAST((" + argument.text() + ") AS pg_catalog.int4)";
    UnaryOperator<String> callOn = pid -> argument.before() + " " + pid + argument.after();
    StringBuilder branches = new StringBuilder();
    Map<String, StringJoiner> byUser = new TreeMap<>();
    for (Poolers.Client target : targets) {
      if (target.processId() == session.processId()) {
        branches.append(
            " WHEN pg_catalog.int4eq(%s, %s) THEN %s"
                .formatted(id, target.processId(), callOn.apply("pg_catalog.pg_backend_pid()")));
      } else {
        byUser
            .computeIfAbsent(target.user(), user -> new StringJoiner(",", "'{", "}'"))
            .add(String.valueOf(target.processId()));
      }
    }
    // Login IDs are odd, which leaves the even numbers for terminations.
    String cue = "pg_catalog.int4mi(%s, %s)".formatted(terminates ? 1 : 0, id);
    boolean canSet = pipeline.server().access().hasSetConfig();
    byUser.forEach(
        (user, ids) ->
            branches.append(
                " WHEN %s OPERATOR(pg_catalog.=) ANY (%s) THEN CASE WHEN %s THEN %s ELSE %s END"
                    .formatted(
                        id,
                        ids,
                        wereAsked || permitted.contains(user)
                            ? MAY_SIGNAL.formatted(
                                    "pg_catalog.nameeq(a.rolname, current_user)", role(user))
                                + (canSet ? "" : IS_HEARD)
                            : "false",
                        (canSet ? LOUDLY : "%s IS NOT NULL").formatted(callOn.apply(cue)),
                        DENY.formatted(terminates ? "terminate" : "cancel", role(user)))));
    return branches.toString();
  }

  private boolean takes(PgError report) {
    Matcher denial = DENIAL.matcher(report.message());
    if (report.sqlState().equals(SqlState.UNDEFINED_OBJECT)
        && report.severity().equals("ERROR")
        && denial.find()) {
      responses.error(denied(denial.group(1), !denial.group(2).isEmpty()));
      return true;
    }
    Matcher cue = CUE.matcher(report.message());
    long number =
        report.routine().equals("pg_signal_backend") && cue.find()
            ? Long.parseLong(cue.group(1))
            : 0;
    if (!report.severity().equals("WARNING") || !LoginIds.isLoginId(number | 1)) {
      return false;
    }
    ServerConnection server = pipeline.server();
    server.holdReplies(
        group.poolers.signal(
            new Poolers.Signal((int) number | 1, number % 2 == 0, server.address(), permitted)));
    return true;
  }

  /** In the words of PostgreSQL 16 and later. */
  private static PgError denied(String verb, boolean superuser) {
    boolean cancels = verb.equals("cancel");
    String one = cancels ? "query" : "process";
    String many = cancels ? "queries" : "processes";
    String detail =
        superuser
            ? "Only roles with the SUPERUSER attribute may %s %s of roles with the SUPERUSER attribute."
                .formatted(verb, many)
            : "Only roles with privileges of the role whose %s is being %s or with privileges of the \"pg_signal_backend\" role may %s this %s."
                .formatted(one, cancels ? "canceled" : "terminated", verb, one);
    return PgError.error(
            SqlState.INSUFFICIENT_PRIVILEGE, "permission denied to " + verb + " " + one)
        .withDetail(detail);
  }

  private static String role(String user) {
    String wire = Messages.wire(user.getBytes(StandardCharsets.UTF_8));
    return "CAST(" + Sql.text(wire) + " AS pg_catalog.name)";
  }
}
