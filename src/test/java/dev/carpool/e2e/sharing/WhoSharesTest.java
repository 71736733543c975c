package dev.carpool.e2e.sharing;

import static dev.carpool.fixture.ClientMessages.bind;
import static dev.carpool.fixture.ClientMessages.bindBinary;
import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.describePortal;
import static dev.carpool.fixture.ClientMessages.execute;
import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.ClientMessages;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.ServerMessages;
import dev.carpool.fixture.Wire;
import dev.carpool.sharing.Batch;
import dev.carpool.sharing.NotShared;
import dev.carpool.stats.Stats;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.function.IntFunction;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** Which reads travel on a shared connection, and that their clients cannot tell. */
class WhoSharesTest {
  @AutoClose private final Crowd crowd = new Crowd(1);

  @Test
  void waitingReadsGoOutUnderOneSyncInEveryProtocol() {
    String sql = "SELECT name, id FROM items WHERE id = $1";
    crowd.prepare("s", sql);
    List<IntFunction<byte[]>> protocols =
        List.of(
            Crowd.plainRead(),
            i -> join(run(sql, "" + i), sync()),
            i -> join(call("s", "" + i), sync()),
            i -> join(bindBinary("s", "" + i), describePortal(""), execute(), sync()));
    for (IntFunction<byte[]> requests : protocols) {
      crowd.warm(requests);
      eventually()
          .untilAsserted(
              () -> {
                crowd.tap.take();
                assertThat(crowd.shared(() -> crowd.askAndCompare(requests))).isEqualTo(Crowd.SIZE);
                assertThat(crowd.tap.take())
                    .filteredOn(sent -> sent.message().type() == 'S')
                    .hasSizeLessThan(Crowd.SIZE);
              });
    }
    assertThat(crowd.pooler.count(Batch.SENT))
        .isPositive()
        .isLessThan(crowd.pooler.count(Stats.SHARED_READS));
  }

  @Test
  void ordinaryReadsOfEveryKindShare() {
    for (String sql :
        List.of(
            "SELECT i.name, k.name FROM items i JOIN kinds k ON k.id = i.kind WHERE i.id = #",
            "SELECT id FROM items WHERE id BETWEEN # AND # + 3",
            "SELECT id FROM items WHERE id IN (#, 20, 30) ORDER BY name DESC LIMIT 2",
            "SELECT count(*), max(name), sum(id)::numeric(9, 2) FROM items WHERE id > # GROUP BY"
                + " kind ORDER BY kind",
            "SELECT CAST(id AS text), coalesce(name, '') FROM named WHERE id = #;",
            "WITH one AS (SELECT * FROM items WHERE id = #) SELECT EXISTS (SELECT FROM one)",
            "/* app:web */ SELECT \"t0\".\"id\" AS \"t0_id\" FROM \"public\".\"items\" \"t0\" WHERE"
                + " (\"t0\".\"name\" LIKE 'item#%') LIMIT 21",
            "SELECT name FROM items WHERE id = -#1")) {
      crowd.warm(Crowd.asking(sql));
      crowd.askAndCompare(Crowd.asking(sql));
    }
  }

  @Test
  void aShapeNeverSeenBeforeDoesNotShare() {
    crowd.warm(Crowd.plainRead());
    assertThat(
            crowd.shared(
                () ->
                    crowd.askAndCompare(
                        Crowd.asking("SELECT name AS alias# FROM items WHERE id = 1"))))
        .isZero();
  }

  @Test
  void whatWritesLocksOrReadsTheSessionNeverShares() {
    crowd
        .pooler
        .direct()
        .execute(
            "CREATE FUNCTION mine() RETURNS int LANGUAGE plpgsql AS 'BEGIN RAISE LOG ''once''; RETURN 1; END'",
            "CREATE VIEW tickets AS SELECT nextval('ticket')",
            "CREATE VIEW locking AS SELECT id FROM items FOR SHARE",
            "CREATE VIEW session AS SELECT pg_backend_pid()");
    crowd.warm(Crowd.plainRead());
    for (String sql :
        List.of(
            "UPDATE items SET kind = kind WHERE id = #",
            "WITH w AS (DELETE FROM items WHERE id = -1 RETURNING id) SELECT # FROM w",
            "SELECT name FROM items WHERE id = # FOR KEY SHARE",
            "SELECT id FROM locking WHERE id = #",
            "SELECT 1; SELECT #",
            "SELECT nextval('ticket')",
            "SELECT * FROM tickets",
            "SELECT mine()",
            "SELECT pg_backend_pid()",
            "SELECT * FROM session",
            "SELECT current_setting('statement_timeout')",
            "SHOW lock_timeout",
            "SELECT set_config('app.x', '#', true)",
            "SELECT pg_try_advisory_xact_lock(#)",
            "SELECT pg_notify('c', '#')",
            "SELECT txid_current()")) {
      crowd.assertNeverShared(Crowd.asking(sql));
    }
    assertThat(crowd.pooler.count(Batch.REPEATED_READS)).as("reads that were tried there").isZero();
  }

  @Test
  void aReadOfAForeignTableNeverShares() {
    crowd.pooler.inspect(
        "CREATE EXTENSION file_fdw",
        "CREATE SERVER files FOREIGN DATA WRAPPER file_fdw",
        "CREATE FOREIGN TABLE far (n int) SERVER files OPTIONS (filename 'PG_VERSION')",
        "GRANT SELECT ON far TO PUBLIC");
    crowd.warm(Crowd.plainRead());
    crowd.assertNeverShared(Crowd.asking("SELECT n + # FROM far"));
  }

  @Test
  void aSerializableDefaultNeverShares() {
    crowd.warm(Crowd.plainRead());
    crowd
        .clients()
        .forEach(client -> client.sql("SET default_transaction_isolation = serializable"));
    crowd.assertNeverShared(Crowd.plainRead());
  }

  @Test
  void aSerializableDefaultOfTheRoleNeverShares() {
    String role = Postgres.shared().createRole();
    crowd.pooler.inspect(
        "ALTER ROLE " + role + " SET default_transaction_isolation = serializable");
    Database database = crowd.pooler.front().as(role, Postgres.PASSWORD);
    Parallel.run(
        8,
        index -> {
          Wire client = crowd.pooler.socket(database).login();
          for (int i = 0; i < 30; i++) {
            assertThat(client.value("SELECT " + index)).isEqualTo("" + index);
          }
        });
    assertThat(crowd.pooler.count(Stats.SHARED_READS)).isZero();
  }

  @Test
  void aShapeThatIsSlowOrLargeNeverShares() {
    crowd.warm(Crowd.plainRead());
    crowd.seat(2, i -> crowd.pooler.client());
    crowd.assertNeverShared(
        Crowd.asking(
            "SELECT count(*) + # FROM items a, items b, items c WHERE a.id + b.id + c.id > 0"));
    crowd.assertNeverShared(Crowd.asking("SELECT repeat(name, 200000) FROM items WHERE id = #"));
    assertThat(crowd.pooler.count(NotShared.NO_STANDING.counter)).isPositive();
  }

  @Test
  void aRowLimitOnExecuteIsHonoured() {
    crowd.prepare("s", "SELECT id FROM kinds ORDER BY id");
    crowd.warm(i -> join(call("s"), sync()));
    crowd.askAndCompare(i -> join(bind("s"), execute("", 1 + i % 4), sync()));
  }

  @Test
  void aReadInATransactionOrFromAPinnedClientSeesItsOwnState() {
    try (var wide = new Crowd(2)) {
      wide.warm(Crowd.plainRead());
      Wire open = wide.client(0);
      Wire pinned = wide.client(1);
      open.sql("BEGIN", "UPDATE items SET name = 'uncommitted' WHERE id = 1");
      pinned.sql("CREATE TEMP TABLE items AS SELECT 1 AS id, 'temporary' AS name");
      long shared =
          wide.shared(
              () -> {
                for (int i = 0; i < 20; i++) {
                  List.of(open, pinned).forEach(client -> client.send(Crowd.plainRead().apply(1)));
                  assertThat(List.of(open.ready().value(), pinned.ready().value()))
                      .containsExactly("uncommitted", "temporary");
                }
              });
      assertThat(shared).isZero();
    }
  }

  @Test
  void clientsShareOnlyWithEqualSettings() {
    crowd
        .pooler
        .direct()
        .execute(
            "CREATE SCHEMA other",
            "CREATE TABLE other.items AS SELECT id, 'other' AS name FROM items");
    crowd.seat(
        8,
        i ->
            crowd.pooler.client(
                "search_path",
                i % 2 == 0 ? "public" : "other",
                "TimeZone",
                i < 4 ? "UTC" : "Asia/Tokyo"));
    IntFunction<byte[]> requests =
        Crowd.asking("SELECT name, '2020-01-01 00:00Z'::timestamptz FROM items WHERE id = #");
    crowd.warmThen(
        Crowd.plainRead(),
        Stats.SHARED_READS,
        () -> {
          List<ServerMessages> replies = crowd.ask(requests);
          for (int i = 0; i < 8; i++) {
            assertThat(replies.get(i).all('D').get(0).values())
                .containsExactly(
                    i % 2 == 0 ? "item" + i : "other",
                    i < 4 ? "2020-01-01 00:00:00+00" : "2020-01-01 09:00:00+09");
          }
        });
  }

  @Test
  void aRoleIsASettingToo() {
    String role = Postgres.shared().createRole();
    crowd.pooler.inspect("GRANT " + role + " TO " + crowd.pooler.direct().user());
    crowd.warm(Crowd.plainRead());
    crowd.client(3).sql("SET ROLE " + role);
    List<ServerMessages> replies = crowd.ask(Crowd.plainRead());
    replies.get(3).expect("42501");
    assertThat(replies.get(4).value()).isEqualTo("item4");
  }

  @Test
  void applicationNameDoesNotKeepClientsApart() {
    crowd.seat(8, i -> crowd.pooler.client("application_name", "app" + i));
    crowd.warmThen(
        Crowd.plainRead(), Stats.SHARED_READS, () -> crowd.askAndCompare(Crowd.plainRead()));
    assertThat(crowd.pooler.count(Batch.SENT)).isLessThan(crowd.pooler.count(Stats.SHARED_READS));
    assertThat(crowd.client(5).parameter("application_name")).isEqualTo("app5");
    assertThat(crowd.client(5).value("SHOW application_name")).isEqualTo("app5");
  }

  @Test
  void aSharedReadSeesEveryEarlierCommitAndNewColumns() {
    IntFunction<byte[]> requests = Crowd.asking("SELECT * FROM items WHERE id = #");
    for (String change :
        List.of("UPDATE items SET name = 'renamed'", "ALTER TABLE items ADD extra int DEFAULT 7")) {
      crowd.warm(requests);
      crowd.pooler.inspect(change);
      crowd.askAndCompare(requests);
    }
  }

  @Test
  void theUnnamedStatementIsAsItsClientLeftIt() {
    crowd.warm(i -> join(run("SELECT name FROM items WHERE id = $1 + " + i, "0"), sync()));
    assertThat(crowd.client(3).batch(call("", "10")).value()).isEqualTo("item13");
    crowd.warm(Crowd.plainRead());
    crowd.client(3).fails("26000", call("", "10"));
  }

  @Test
  void aConnectionThatWasSharedIsOrdinaryAgainForItsNextClient() {
    crowd.warm(Crowd.plainRead());
    assertThat(
            crowd
                .client(0)
                .sql("SHOW lock_timeout; SHOW statement_timeout; SHOW transaction_read_only")
                .column())
        .containsExactly("0", "0", "off");
    crowd.warm(Crowd.plainRead());
    crowd.client(0).sql("UPDATE items SET kind = 0 FROM pg_sleep(0.3)");
  }

  @Test
  void maxStreamsPerConnectionBoundsABatchAndOneTurnsSharingOff() {
    try (var three = new Crowd(1, "max_streams_per_connection: 3");
        var off = new Crowd(1, "max_streams_per_connection: 1")) {
      three.seat(12, i -> three.pooler.client());
      three.warm(Crowd.plainRead());
      assertThat(three.pooler.count(Batch.SENT) * 3)
          .isGreaterThanOrEqualTo(three.pooler.count(Stats.SHARED_READS));
      off.assertNeverShared(Crowd.plainRead());
      assertThat(off.pooler.count(NotShared.DISABLED.counter)).isPositive();
    }
  }

  /** Twelve reads are fewer than the pacer puts in one batch, so only their cost can part them. */
  @Test
  void muchWorkIsSplitIntoSeveralBatches() {
    crowd.seat(12, i -> crowd.pooler.client());
    IntFunction<byte[]> requests =
        Crowd.asking(
            "SELECT count(*) FROM items a, items b, kinds WHERE a.id + b.id + kinds.id > #");
    eventually()
        .untilAsserted(
            () -> {
              long batches = crowd.pooler.count(Batch.SENT);
              assertThat(crowd.shared(() -> crowd.askAndCompare(requests))).isEqualTo(12);
              assertThat(crowd.pooler.count(Batch.SENT) - batches).isGreaterThanOrEqualTo(3);
            });
  }

  @Test
  void aReadThatCouldTellIsNotShared() {
    crowd.assertNeverShared(Crowd.asking("SELECT now() = statement_timestamp()"));
    crowd.assertNeverShared(Crowd.asking("SELECT current_setting('app.unset', true)"));
  }

  @Test
  void eachReadGetsTheDescriptionOfItsOwnStatementAndFormat() {
    crowd.prepare("one", "SELECT id, name FROM items WHERE id = $1");
    crowd.prepare("two", "SELECT kind FROM items WHERE id = $1");
    Random random = new Random(3);
    for (int round = 0; round < 20; round++) {
      List<byte[]> requests = new ArrayList<>();
      for (int i = 0; i < Crowd.SIZE; i++) {
        String name = random.nextInt(4) == 0 ? "two" : "one";
        short format = (short) (random.nextInt(3) == 0 ? 1 : 0);
        byte[] formats =
            name.equals("one") && random.nextInt(4) == 0
                ? ClientMessages.join((short) 2, (short) random.nextInt(2), format)
                : ClientMessages.join((short) 1, format);
        requests.add(
            ClientMessages.join(
                ClientMessages.message(
                    'B', "", name, (short) 0, (short) 1, 1, new byte[] {(byte) ('0' + i)}, formats),
                random.nextInt(5) == 0 ? new byte[0] : ClientMessages.describePortal(""),
                ClientMessages.execute(),
                ClientMessages.sync()));
      }
      crowd.warm(requests::get);
      crowd.askAndCompare(requests::get);
    }
  }

  @Test
  void aReadThatIsParsedAfterDdlInItsBatchGetsItsOwnDescription() {
    Database direct = crowd.pooler.direct();
    String function = "CREATE FUNCTION label(text) RETURNS %s STABLE LANGUAGE sql AS 'SELECT %s'";
    String sql = "SELECT label($1) FROM items WHERE id = 1";
    direct.execute(function.formatted("int", "7"));
    crowd.clients().forEach(client -> client.batch(ClientMessages.parse("", sql)));
    // Its new lock makes the backend hear of the DDL.
    crowd.prepare("other", "SELECT name FROM kinds WHERE name = $1");
    IntFunction<byte[]> requests =
        i ->
            i == 3
                ? ClientMessages.join(
                    ClientMessages.bind("other", "pause"), ClientMessages.execute(), sync())
                : ClientMessages.join(
                    ClientMessages.bind("", "x"),
                    ClientMessages.describePortal(""),
                    ClientMessages.execute(),
                    sync());
    try (Wire owner = new Wire(direct).login()) {
      for (String result : List.of("1::int8", "2::text", "3::int2", "4::numeric")) {
        crowd.warm(requests);
        owner.batch(ClientMessages.parse("", sql));
        var before = owner.send(requests.apply(0)).until("Z").messages();
        crowd.tap.hold("pause");
        crowd.send(requests);
        crowd.tap.awaitHeld();
        owner.sql(
            "SELECT pg_sleep(0.03)",
            "DROP FUNCTION label; " + function.formatted(result.substring(3), result));
        crowd.tap.release();
        owner.batch(ClientMessages.parse("", sql));
        var after = owner.send(requests.apply(0)).until("Z").messages();
        for (int i = 0; i < Crowd.SIZE; i++) {
          var reply = crowd.client(i).until("Z").messages();
          if (i != 3) {
            assertThat(reply).isIn(List.of(before, after));
          }
        }
      }
    }
  }
}
