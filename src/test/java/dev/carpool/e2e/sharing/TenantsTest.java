package dev.carpool.e2e.sharing;

import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.ServerMessages;
import dev.carpool.fixture.Wire;
import dev.carpool.frontend.EarlyAnswers;
import dev.carpool.sharing.Batch;
import dev.carpool.stats.Stats;
import java.util.List;
import java.util.Random;
import java.util.function.IntFunction;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Tenants with different custom settings or search paths share, and each sees only its own. */
class TenantsTest {
  private static final String NOTES =
      """
      CREATE TABLE note AS SELECT n AS tenant, 'note' || n AS body FROM generate_series(0, 199) n;
      CREATE FUNCTION current_tenant() RETURNS int LANGUAGE plpgsql STABLE
        AS $$BEGIN RETURN nullif(current_setting('app.tenant', true), '')::int; END$$;
      ALTER TABLE note ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
      CREATE POLICY own ON note USING (tenant = current_tenant())
      """;
  private static final String READ = "SELECT body FROM note";

  @Test
  void oneBatchServesSeveral() {
    try (Crowd crowd = new Crowd(1)) {
      crowd.pooler.direct().execute(NOTES);
      for (int i = 0; i < Crowd.SIZE; i++) {
        crowd
            .pooler
            .direct()
            .execute("CREATE SCHEMA s%d CREATE VIEW home AS SELECT %<d AS n".formatted(i));
        crowd
            .client(i)
            .sql(
                "SET app.tenant = " + i,
                "SET search_path = s%d, public".formatted(i),
                i % 2 == 0 ? "SET app.other = 1" : "SELECT");
      }
      crowd.client(3).sql("RESET app.tenant");
      IntFunction<byte[]> requests =
          i -> join(run("SELECT concat(n, (" + READ + ")) FROM home"), sync());
      crowd.warm(requests);
      Runnable round =
          () ->
              assertThat(crowd.ask(requests))
                  .extracting(ServerMessages::value)
                  .containsExactly(
                      "0note0", "1note1", "2note2", "3", "4note4", "5note5", "6note6", "7note7");
      eventually()
          .until(
              () -> {
                long batches = crowd.pooler.count(Batch.SENT);
                return crowd.shared(round) > crowd.pooler.count(Batch.SENT) - batches;
              });
      assertThat(crowd.client(1).value("SELECT current_setting('app.other', true)")).isNull();
      assertThat(crowd.pooler.client().value("SELECT current_setting('app.tenant', true)"))
          .isNull();
    }
  }

  @Test
  void aViewThatNowReadsAnotherSettingGetsNoStrangersValue() {
    try (Crowd crowd = new Crowd(1)) {
      String view =
          "CREATE OR REPLACE VIEW v AS SELECT coalesce(current_setting('app.%s', true), 'none') AS x";
      crowd.pooler.direct().execute(view.formatted("tenant"));
      crowd.clients().forEach(client -> client.sql("SET app.tenant = 1"));
      crowd.client(0).sql("SET app.other = 'secret'");
      crowd.warm(Crowd.asking("SELECT x FROM v"));
      crowd.pooler.direct().execute(view.formatted("other"));
      assertThat(crowd.ask(Crowd.asking("SELECT x FROM v")).subList(1, Crowd.SIZE))
          .extracting(ServerMessages::value)
          .containsOnly("none");
    }
  }

  @Test
  void twoHundredOnFourConnectionsEachGetTheirOwnRow() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 4")) {
      pooler.direct().execute(NOTES);
      List<Wire> clients = pooler.clients(20);
      Random random = new Random(200);
      for (int round = 0; round < 60; round++) {
        int[] tenants = random.ints(clients.size(), 0, 200).toArray();
        boolean[] inBlock = new boolean[clients.size()];
        for (int i = 0; i < tenants.length; i++) {
          inBlock[i] = random.nextInt(3) == 0;
          byte[] set =
              join(
                  run("SELECT set_config('app.tenant', $1, " + inBlock[i] + ")", "" + tenants[i]),
                  sync());
          clients
              .get(i)
              .send(
                  inBlock[i]
                      ? join(query("BEGIN"), set, query(READ), query("COMMIT"))
                      : join(set, query(READ)));
        }
        for (int i = 0; i < tenants.length; i++) {
          List<ServerMessages> replies =
              Stream.generate(clients.get(i)::ready).limit(inBlock[i] ? 4 : 2).toList();
          assertThat(replies.get(inBlock[i] ? 2 : 1).column()).containsExactly("note" + tenants[i]);
        }
      }
      assertThat(pooler.count(Stats.SHARED_READS)).isPositive();
      assertThat(pooler.count(EarlyAnswers.SETTINGS)).isPositive();
    }
  }

  @Test
  void anEmptySettingDoesNotBecomeTheOneThatAConnectionWasOpenedWith() {
    try (Crowd crowd = new Crowd(1)) {
      crowd
          .pooler
          .direct()
          .execute(
              "CREATE VIEW v AS SELECT current_setting('app.tenant') AS x",
              "CREATE FUNCTION leave() RETURNS void LANGUAGE plpgsql AS 'BEGIN RESET app.tenant; END'");
      crowd.clients().forEach(client -> client.sql("BEGIN", "SET LOCAL app.tenant = 1", "COMMIT"));
      crowd.warm(Crowd.asking("SELECT x FROM v"));
      Wire opener = crowd.pooler.client("app.tenant", "secret");
      for (int round = 0; round < 3; round++) {
        opener.sql("SELECT leave()", "BEGIN", "SELECT leave()");
        crowd.clients().forEach(client -> crowd.pooler.enqueue(client, query("SELECT x FROM v")));
        opener.sql("COMMIT");
        crowd.clients().forEach(client -> assertThat(client.ready().value()).isEmpty());
      }
    }
  }
}
