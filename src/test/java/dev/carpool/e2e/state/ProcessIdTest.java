package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.bind;
import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.execute;
import static dev.carpool.fixture.ClientMessages.message;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.ClientMessages;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Message;
import dev.carpool.fixture.Oracle;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** The process ID that a client gets at login stands for that client. */
class ProcessIdTest {
  private static final int BACKEND_PID = 2026;
  private static final int CANCEL_BACKEND = 2171;
  private static final String SLEEP = "SELECT pg_sleep(30)";

  /** Clients are dealt to the poolers in turn, so neighbours are on different ones. */
  private static void compare(String mode, Oracle.Script script) {
    new Oracle()
        .with("poolers: 2")
        .with("pool_mode: " + mode)
        .poolSize(8)
        .uncrowded()
        .compare(script);
  }

  @ParameterizedTest
  @ValueSource(strings = {"transaction", "session"})
  void everyFormOfCancelStrikesTheRunningClient(String mode) {
    compare(
        mode,
        s -> {
          Wire a = s.client();
          Wire b = s.client();
          int id = a.processId();
          String text = String.valueOf(id);
          s.given("CREATE TABLE jobs AS SELECT " + id + " AS pid");
          b.sql("PREPARE stop(int) AS SELECT pg_cancel_backend($1)");
          b.batch(parse("named", "SELECT pg_cancel_backend($1)"));
          List<byte[]> requests =
              List.of(
                  query("SELECT pg_cancel_backend(" + id + ")"),
                  query("SELECT 1; SELECT pg_catalog.pg_cancel_backend('" + id + "'::int)"),
                  query("SELECT * FROM pg_cancel_backend(CAST(" + id + " AS int))"),
                  query("SELECT pg_cancel_backend(j.pid) FROM jobs j"),
                  query("SET LOCAL client_min_messages = error; EXECUTE stop(" + id + ")"),
                  synced(run("SELECT pg_cancel_backend($1)", text)),
                  synced(run("SELECT pg_cancel_backend($1::bigint::int)", text)),
                  synced(call("named", text)),
                  synced(call("stop", text)),
                  synced(run("EXECUTE named(" + id + ")")),
                  synced(
                      message('B', "", "named", (short) 1, (short) 1, (short) 1, 4, id, (short) 0),
                      execute()));
          for (byte[] request : requests) {
            a.send(query(SLEEP));
            s.awaitBlocked(1);
            assertThat(b.send(request).ready().value()).isEqualTo("t");
            a.ready("57014");
          }
          a.send(query(SLEEP));
          s.awaitBlocked(1);
          b.send(ClientMessages.functionCall(CANCEL_BACKEND, text)).ready();
          a.ready("57014");
          b.send(message('F', CANCEL_BACKEND, (short) 1, (short) 1, (short) 1, 4, id, (short) 1))
              .ready();
          b.sql("BEGIN; SET LOCAL client_min_messages = error");
          b.send(query("EXECUTE stop(" + id + ")")).ready();
          b.sql(
              "SHOW client_min_messages",
              "COMMIT",
              "SELECT name, statement FROM pg_prepared_statements ORDER BY 1");
        });
  }

  @Test
  void aCallThatDoesNotRunOrFindsNobodyStrikesNobody() {
    compare(
        "transaction",
        s -> {
          Wire a = s.client();
          Wire b = s.client();
          String cancel = "SELECT pg_cancel_backend(" + a.processId() + ")";
          assertThat(b.batch(run(cancel)).value()).isEqualTo("t");
          a.send(query("SELECT pg_sleep(0.7)"));
          s.awaitBlocked(1);
          b.send(query(cancel + " WHERE false")).ready();
          b.fails("22012", "SELECT 1 / 0; " + cancel);
          b.batch(parse("", cancel), bind(""));
          b.batch(run("SELECT pg_cancel_backend($1)", "0"));
          a.ready();
          Wire watcher = s.socket(s.front()).login();
          a.close();
          eventually().until(() -> watcher.sql(cancel).types().contains("N"));
          assertThat(watcher.value(cancel)).isEqualTo("f");
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"transaction", "session"})
  void terminateEndsTheClientWhateverItIsDoing(String mode) {
    compare(
        mode,
        s -> {
          s.given("CREATE TABLE t (n int)");
          Wire b = s.client();
          for (String doing : List.of("SELECT 1", "BEGIN; LOCK t", SLEEP)) {
            Wire a = s.client();
            if (doing.equals(SLEEP)) {
              a.send(query(SLEEP), query("INSERT INTO t VALUES (1)"));
              s.awaitBlocked(1);
            } else {
              a.sql(doing);
            }
            b.batch(
                run(
                    "SELECT pg_terminate_backend(pid => $1, timeout => 5000)",
                    String.valueOf(a.processId())));
            a.drain().expect("57P01");
            a.close();
            b.sql("SELECT count(*) FROM t");
          }
          b.fails("57014", "SELECT pg_cancel_backend(" + b.processId() + "), pg_sleep(30)");
          b.send(query("SELECT pg_terminate_backend(" + b.processId() + "), pg_sleep(30)"));
          b.drain().expect("57P01");
          b.close();
        });
  }

  @Test
  void aQueuedClientIsCancelledAndTerminated() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      Wire a = pooler.client();
      Wire holder = pooler.holder();
      pooler.enqueue(a, query("CREATE TABLE t ()"));
      holder.sql("SELECT pg_cancel_backend(" + a.processId() + ")");
      a.ready("57014");
      pooler.enqueue(a, query("CREATE TABLE t ()"));
      holder.sql("SELECT pg_terminate_backend(" + a.processId() + ")", "COMMIT");
      a.drain().expect("57P01");
      assertThat(holder.value("SELECT to_regclass('t')")).isNull();
    }
  }

  @Test
  void postgresSaysWhoMaySignal() {
    compare(
        "transaction",
        s -> {
          String role = s.direct().server().createRole();
          Wire other = s.socket(s.front().as(role, Postgres.PASSWORD)).login();
          Wire root = s.socket(s.front().asSuperuser()).login();
          Wire a = s.client();
          String cancel = "SELECT pg_cancel_backend(" + a.processId() + ")";
          other.fails("42501", cancel);
          other.fails("42501", run("SELECT pg_terminate_backend($1)", "" + a.processId()));
          a.fails("42501", "SELECT pg_cancel_backend(" + root.processId() + ")");
          assertThat(root.value(cancel)).isEqualTo("t");
          root.fails("42501", "SET LOCAL ROLE " + role + "; " + cancel);
          for (String granted : List.of("pg_signal_backend", s.direct().user())) {
            s.inspect("GRANT " + granted + " TO " + role);
            a.send(query(SLEEP));
            s.awaitBlocked(1);
            assertThat(other.value(cancel)).isEqualTo("t");
            a.ready("57014");
            other.fails("42501", "SELECT pg_cancel_backend(" + root.processId() + ")");
            s.inspect("REVOKE " + granted + " FROM " + role);
          }
          a.send(query("SELECT pg_sleep(0.5)"));
          s.awaitBlocked(1);
          other.sql(cancel + " WHERE false; SELECT pg_cancel_backend(-" + a.processId() + ")");
          a.ready();
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"transaction", "session"})
  void aClientLearnsItsLoginIdOutsideATransactionAndTheRealOneInside(String mode) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("pool_mode: " + mode, "max_pool_size: 1")) {
      Wire a = pooler.client();
      String login = String.valueOf(a.processId());
      String ask = "SELECT pg_backend_pid()";
      String real = a.value("SELECT pid FROM pg_stat_activity WHERE pid = pg_backend_pid()");
      assertThat(a.processId()).isOdd().isGreaterThan(1 << 30);
      a.sql("PREPARE p AS " + ask);
      a.batch(parse("named", ask));
      for (String expected : List.of(login, real, login)) {
        a.sql(expected.equals(real) ? "BEGIN" : "ROLLBACK");
        for (String sql :
            List.of(
                ask,
                "SELECT pg_catalog.pg_backend_pid()::text AS pid, now()",
                "SELECT * FROM pg_backend_pid()",
                "EXECUTE p",
                "SELECT 1; EXECUTE named")) {
          assertThat(a.value(sql)).as(sql).isEqualTo(expected);
        }
        assertThat(a.batch(run(ask), call("named"), call("p")).column()).containsOnly(expected);
        assertThat(a.send(ClientMessages.functionCall(BACKEND_PID)).ready().all('V').get(0).body())
            .endsWith(expected);
      }
      assertThat(a.sql("BEGIN; " + ask + "; COMMIT; " + ask).column()).containsExactly(real, login);
      assertThat(a.batch(run("BEGIN"), run(ask), run("COMMIT"), run(ask)).column())
          .containsExactly(real, login);
      a.send(query("BEGIN"), query(ask), query("COMMIT"), query(ask));
      assertThat(Stream.generate(a::ready).limit(4).flatMap(reply -> reply.column().stream()))
          .containsExactly(real, login);
    }
  }

  @ParameterizedTest
  @CsvSource({"transaction,transaction", "transaction,session", "session,transaction"})
  void notificationsCarryTheLoginIdOfTheirSender(String senders, String listeners) {
    String role = Postgres.shared().createRole();
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start(
            "poolers: 2",
            "max_pool_size: " + (senders.equals("session") ? 8 : 2),
            "pool_mode: " + senders,
            "users: {" + role + ": {pool_mode: " + listeners + "}}")) {
      pooler
          .direct()
          .execute(
              "CREATE TABLE t (id text)",
              "CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql"
                  + " AS 'BEGIN PERFORM pg_notify(''c'', NEW.id); RETURN NULL; END'",
              "CREATE TRIGGER tell AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION tell()");
      Wire listener = pooler.socket(pooler.front().as(role, Postgres.PASSWORD)).login();
      listener.sql("LISTEN c; NOTIFY c", "NOTIFY c");
      assertThat(List.of(listener.notification().number(), listener.notification().number()))
          .containsOnly(listener.processId());
      List<Wire> clients = pooler.clients(4);
      int rounds = 20;
      for (int i = 0; i < rounds; i++) {
        String form = i % 2 == 0 ? "NOTIFY c, '%s'" : "INSERT INTO t VALUES ('%s')";
        clients.forEach(client -> client.send(query(form.formatted(client.processId()))));
        clients.forEach(Wire::ready);
      }
      for (int i = 0; i < rounds * clients.size(); i++) {
        Message notification = listener.notification();
        assertThat(notification.number()).hasToString(notification.strings(4).get(1));
      }
    }
  }

  @Test
  void aListenerThatReadsLateIsNeverToldTheWrongSender() {
    String role = Postgres.shared().createRole();
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start("max_pool_size: 1", "users: {" + role + ": {pool_mode: session}}")) {
      Wire listener = pooler.socket(pooler.front().as(role, Postgres.PASSWORD)).login();
      listener.sql("LISTEN c", "BEGIN");
      pooler.client().sql("NOTIFY c, 'first'");
      String real = pooler.client().sql("BEGIN; NOTIFY c; SELECT pg_backend_pid()").value();
      listener.sql("COMMIT");
      assertThat(listener.notification().number()).hasToString(real);
    }
  }

  private static byte[] synced(byte[]... messages) {
    return ClientMessages.join(ClientMessages.join((Object[]) messages), sync());
  }
}
