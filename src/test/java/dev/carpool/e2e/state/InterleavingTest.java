package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.closeStatement;
import static dev.carpool.fixture.ClientMessages.describeStatement;
import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Oracle;
import dev.carpool.fixture.ServerMessages;
import dev.carpool.fixture.Stage;
import dev.carpool.fixture.Wire;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Random interleavings of session features, functions and direct DDL from several tenants, directly
 * and through Carpool. No step waits for a lock, so one thread decides the order. {@code
 * -Dseeds=500} runs more.
 */
class InterleavingTest {
  private static final int CLIENTS = 3;
  private static final String SCHEMA =
      """
      CREATE SCHEMA s0; CREATE TABLE s0.t AS SELECT 0 AS n;
      CREATE SCHEMA s1; CREATE TABLE s1.t AS SELECT 1 AS n;
      CREATE TABLE public.t AS SELECT 2 AS n;
      CREATE TABLE public.log (n int);
      CREATE FUNCTION public.enter(v text) RETURNS text LANGUAGE plpgsql
        AS $$ BEGIN RETURN set_config('app.tenant', v, false); END $$;
      CREATE FUNCTION public.first() RETURNS text LANGUAGE plpgsql
        AS $$ BEGIN RETURN (SELECT n FROM t); END $$;
      CREATE FUNCTION public.home() RETURNS text LANGUAGE plpgsql
        AS $$ BEGIN RESET search_path; RETURN (SELECT n FROM t); END $$;
      CREATE FUNCTION public.run(sql text) RETURNS void LANGUAGE plpgsql
        AS $$ BEGIN EXECUTE sql; END $$;
      CREATE FUNCTION public.tenant() RETURNS text STABLE LANGUAGE plpgsql
        AS $$ BEGIN RETURN concat(current_setting('app.tenant', true), current_setting('app.local', true)); END $$;
      CREATE FUNCTION public.changing() RETURNS text LANGUAGE sql AS $$ SELECT 'new' $$;
      GRANT ALL ON SCHEMA s0, s1 TO PUBLIC; GRANT ALL ON s0.t, s1.t, public.t, log TO PUBLIC
      """;
  private static final String HEAR = "SELECT pg_relation_is_updatable('pg_am', false)";
  private static final String OBSERVE =
      "SELECT current_user, current_setting('work_mem'), current_setting('search_path'),"
          + " current_setting('TimeZone'), current_setting('app.tenant', true), current_setting('app.local', true),"
          + " current_setting('transaction_read_only')";

  /** Each # becomes 0 or 1. Repeats make an entry more likely. */
  private static final List<String> STATEMENTS =
      List.of(
          OBSERVE,
          OBSERVE,
          OBSERVE,
          "SELECT n FROM t",
          "SELECT n FROM t",
          "SELECT 1/#",
          "INSERT INTO public.log VALUES (#)",
          "SELECT count(*) FROM public.log",
          "BEGIN",
          "BEGIN",
          "COMMIT",
          "COMMIT",
          "COMMIT",
          "ROLLBACK",
          "ROLLBACK",
          "SAVEPOINT p",
          "ROLLBACK TO p",
          "RELEASE p",
          "SET work_mem = '1#MB'",
          "SET LOCAL work_mem = '2#MB'",
          "RESET work_mem",
          "RESET ALL",
          "SET search_path = s#",
          "SET TimeZone = 'Etc/GMT+#'",
          "SET TimeZone TO DEFAULT",
          "SET app.tenant = 'set#'",
          "SELECT set_config('app.tenant', 'config#', false)",
          "SELECT public.enter('function#')",
          "DO $$ BEGIN SET work_mem = '3#MB'; END $$",
          "SELECT public.first()",
          "SELECT public.home()",
          "SELECT public.changing()",
          "SELECT public.changing()",
          "SELECT public.run('SET work_mem = ''5#MB''')",
          "SELECT public.run('SET LOCAL app.local = #')",
          "SELECT set_config('app.local', '#', true)",
          "SET LOCAL app.tenant = 'local#'",
          "SET LOCAL search_path = s#",
          "SELECT public.tenant()",
          "SELECT public.tenant()",
          "SET LOCAL ROLE pg_monitor",
          "RESET app.tenant",
          "SET default_transaction_read_only = #",
          "SET ROLE pg_monitor",
          "RESET ROLE",
          "PREPARE q# AS SELECT n + # FROM t",
          "EXECUTE q#",
          "DEALLOCATE q#",
          "DEALLOCATE ALL",
          "CREATE TEMP TABLE tmp AS SELECT # AS n",
          "TABLE tmp",
          "DROP TABLE tmp",
          "DISCARD TEMP",
          "DECLARE c CURSOR WITH HOLD FOR SELECT generate_series(#, 9)",
          "FETCH c",
          "CLOSE ALL",
          "SELECT pg_try_advisory_lock(#)",
          "SELECT pg_advisory_unlock(#)",
          "SELECT pg_advisory_unlock_all()",
          "LISTEN c#",
          "UNLISTEN c#",
          "UNLISTEN *",
          "DISCARD ALL");

  private static final List<String> PREPARABLE =
      List.of(
          OBSERVE,
          "SELECT n FROM t",
          "SELECT n / # FROM t",
          "INSERT INTO public.log VALUES (#)",
          "SET work_mem = '4#MB'",
          "RESET work_mem",
          "SELECT public.enter('prepared#')",
          "SELECT public.changing()",
          "SELEC");

  /** Bodies that DDL around Carpool gives to a function. */
  private static final List<String> BODIES =
      List.of(
          "SELECT 'plain#'",
          "SELECT set_config('app.tenant', 'body#', false)",
          "SELECT set_config('app.local', 'body#', true)",
          "SELECT set_config('work_mem', '6#MB', false)",
          "SELECT pg_try_advisory_lock(#)::text");

  static IntStream seeds() {
    int first = Integer.getInteger("seed", 1);
    return IntStream.range(first, first + Integer.getInteger("seeds", 12));
  }

  @ParameterizedTest(name = "seed {0}")
  @MethodSource("seeds")
  void repliesAreThoseOfADirectConnection(int seed) {
    new Oracle()
        .asSuperuser()
        .poolSize(CLIENTS + 2)
        .with("max_prepared_statements: " + (seed % 3 == 0 ? 2 : 1000))
        .compare(s -> play(s, new Random(seed)));
  }

  private static void play(Stage s, Random random) {
    s.given(SCHEMA);
    for (int i = 0; i < CLIENTS; i++) {
      s.widen();
    }
    List<Wire> clients =
        List.of(
            s.client(),
            s.client("work_mem", "9MB", "TimeZone", "Asia/Tokyo"),
            s.client("options", "-c search_path=s1 -c app.tenant=startup"));
    for (int round = 0; round < 5; round++) {
      boolean[] open = new boolean[CLIENTS];
      for (int step = 0; step < 50; step++) {
        if (random.nextInt(3) == 0) {
          s.swap();
        }
        if (random.nextInt(12) == 0) {
          String body = pick(BODIES, random);
          s.note(body);
          s.inspect(
              "CREATE OR REPLACE FUNCTION public.changing() RETURNS text LANGUAGE sql AS $$"
                  + body
                  + "$$");
          // Otherwise an open transaction hears of it or not, by what its backend has cached.
          IntStream.range(0, CLIENTS)
              .filter(i -> open[i])
              .forEach(i -> clients.get(i).send(query(HEAR)).until("Z"));
        }
        int who = random.nextInt(CLIENTS);
        Wire client = clients.get(who);
        int depth = random.nextInt(4) == 0 ? 3 : 1;
        byte[][] pipeline =
            Stream.generate(() -> request(s, random)).limit(depth).toArray(byte[][]::new);
        client.send(pipeline);
        for (int i = 0; i < depth; i++) {
          ServerMessages replies = client.until("Z");
          assertThat(replies.types()).endsWith("Z");
          open[who] = !replies.all('Z').get(0).toString().endsWith("I");
        }
      }
      compareChannels(s, clients);
    }
  }

  /** Returns messages that are owed one ReadyForQuery. */
  private static byte[] request(Stage s, Random random) {
    int length = random.nextInt(3) == 0 ? 2 + random.nextInt(2) : 1;
    byte[] request =
        random.nextBoolean()
            ? query(
                Stream.generate(() -> pick(STATEMENTS, random))
                    .limit(length)
                    .collect(joining("; "))
                    // A statement that came by Parse cannot be put back in the middle of a Query.
                    .replaceAll("(ROLLBACK|COMMIT)(.*); EXECUTE q.", "$1$2"))
            : join(Stream.generate(() -> extended(random)).limit(length).toArray(), sync());
    s.note(
        new String(request, ISO_8859_1).replaceAll("\\p{Cntrl}+", " ").replace(OBSERVE, "OBSERVE"));
    return request;
  }

  private static byte[] extended(Random random) {
    String name = List.of("", "q0", "q1").get(random.nextInt(3));
    return switch (random.nextInt(12)) {
      case 0, 1 -> parse(name, pick(PREPARABLE, random));
      case 2, 3 -> call(name);
      case 4 -> describeStatement(name);
      case 5 -> closeStatement(name);
      // Under a name of its own, because SQL's EXECUTE of a prepared BEGIN ends the backend.
      case 6 -> join(closeStatement("tx"), parse("tx", random.nextBoolean() ? "BEGIN" : "COMMIT"));
      case 7 -> call("tx");
      default -> run(pick(STATEMENTS, random));
    };
  }

  private static String pick(List<String> statements, Random random) {
    return statements.get(random.nextInt(statements.size())).replace("#", "" + random.nextInt(2));
  }

  /** Notifications race with LISTEN, so they are sent only while every client is at rest. */
  private static void compareChannels(Stage s, List<Wire> clients) {
    clients.forEach(client -> client.sql("ROLLBACK", "LISTEN fence", OBSERVE));
    s.inspect("NOTIFY c0; NOTIFY c1; NOTIFY fence");
    for (Wire client : clients) {
      String heard;
      do {
        heard = client.notified();
      } while (!heard.equals("fence:"));
    }
  }
}
