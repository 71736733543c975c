package dev.carpool.e2e.sharing;

import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.ServerMessages;
import dev.carpool.fixture.Wire;
import dev.carpool.sharing.Batch;
import dev.carpool.stats.ServerCloseReason;
import dev.carpool.stats.Stats;
import java.util.List;
import java.util.function.IntFunction;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** What goes wrong for one shared read touches no other. */
class SharedFaultsTest {
  private static final IntFunction<byte[]> KINDS =
      Crowd.asking("SELECT name FROM kinds WHERE id = # % 3");

  @AutoClose private final Crowd crowd = new Crowd(2);

  private void assertOthersAnswered(int odd) {
    for (int i = 0; i < Crowd.SIZE; i++) {
      if (i != odd) {
        assertThat(crowd.client(i).ready().value()).isEqualTo("item" + i);
      }
    }
  }

  @Test
  void readsThatUseOneParseGetTheirOwnRowsAndEveryNotice() {
    IntFunction<byte[]> plain =
        i -> join(run("SELECT name FROM items WHERE id = $1", "" + i), sync());
    crowd.warmThen(plain, Stats.SHARED_READS, () -> crowd.askAndCompare(plain));

    String truncated = "SELECT name AS " + "n".repeat(70) + " FROM items WHERE id = $1";
    IntFunction<byte[]> noticed = i -> join(run(truncated, "" + i), sync());
    eventually()
        .until(
            () ->
                crowd.pooler.growth(Batch.REPEATED_READS, () -> crowd.askAndCompare(noticed)) > 0);
  }

  @Test
  void aFailedReadIsRepeatedAloneAndThoseBehindItAreResent() {
    crowd.pooler.inspect("INSERT INTO items VALUES (-1)");
    String sql = "SELECT 100 / (id + 1) FROM items WHERE id = $1";
    IntFunction<byte[]> extended = i -> join(run(sql, "" + i), sync());
    crowd.warmThen(
        extended,
        Batch.REPEATED_READS,
        () -> crowd.askAndCompare(Crowd.except(2, extended.apply(-1), extended)));

    IntFunction<byte[]> simple = Crowd.asking("SELECT id FROM items WHERE id = '#'");
    crowd.warmThen(
        simple,
        Batch.REPEATED_READS,
        () ->
            crowd.askAndCompare(
                Crowd.except(2, query("SELECT id FROM items WHERE id = 'two'"), simple)));
  }

  @Test
  void aRepeatGoesAheadOfThoseWhoCameLater() {
    try (var narrow = new Crowd(1)) {
      IntFunction<byte[]> reads = Crowd.asking("SELECT 1 / (99 - #)");
      Wire late = narrow.pooler.client();
      narrow.warmThen(
          reads,
          Batch.REPEATED_READS,
          () -> {
            narrow.send(
                Crowd.except(0, reads.apply(99), reads),
                () -> narrow.pooler.enqueue(late, query("BEGIN; SELECT 1")));
            narrow.client(0).ready("22012");
            narrow.clients().stream().skip(1).forEach(Wire::ready);
            late.ready();
            late.sql("COMMIT");
          });
    }
  }

  @Test
  void readsThatKeepFailingStopBeingTriedTwice() {
    IntFunction<byte[]> reads = Crowd.asking("SELECT 1 / (99 - #)");
    crowd.warm(reads);
    for (int round = 0; round < 40; round++) {
      crowd.ask(i -> reads.apply(99)).forEach(reply -> reply.expect("22012"));
    }
    assertThat(crowd.pooler.count(Batch.REPEATED_READS)).isLessThan(40 * Crowd.SIZE / 2);
  }

  @Test
  void readsOnALostConnectionAreRepeatedUnseen() {
    IntFunction<byte[]> reads =
        Crowd.asking("SELECT name FROM items WHERE id = # AND name <> 'safe'");
    crowd.warm(reads);
    crowd.tap.cut("'fatal'");
    crowd.askAndCompare(
        Crowd.except(3, query("SELECT name FROM items WHERE id = 3 AND name <> 'fatal'"), reads));
    assertThat(crowd.pooler.count(Batch.REPEATED_READS)).isPositive();
  }

  @Test
  void aResultThatTurnsOutLargeIsRepeatedAndASlowReaderStallsNobody() {
    String sql = "SELECT repeat(name, %d) FROM items WHERE id = #";
    IntFunction<byte[]> reads = Crowd.asking(sql.formatted(1));
    crowd.warmThen(
        reads,
        Batch.REPEATED_READS,
        () -> {
          crowd.send(Crowd.except(1, Crowd.asking(sql.formatted(3_000_000)).apply(1), reads));
          assertOthersAnswered(1);
          ServerMessages large = crowd.client(1).ready();
          assertThat(large.types()).isEqualTo("TDCZ");
          assertThat(large.value().length()).isEqualTo(15_000_000);
        });
  }

  @Test
  void aReadBlockedOnALockStallsNobodyAndStillGetsItsAnswer() {
    crowd.warm(Crowd.plainRead());
    crowd.warmThen(
        KINDS,
        Batch.REPEATED_READS,
        () -> {
          crowd.pooler.inspect("BEGIN", "LOCK kinds");
          crowd.send(Crowd.except(1, KINDS.apply(1), Crowd.plainRead()));
          assertOthersAnswered(1);
          crowd.pooler.inspect("COMMIT");
          assertThat(crowd.client(1).ready().value()).isEqualTo("kind1");
        });
  }

  @Test
  void aReadThatTurnsSlowStallsNobodyAndItsShapeLosesItsStanding() {
    String sql = "SELECT count(*) FROM (SELECT generate_series(1, #)) numbers";
    crowd.warm(Crowd.plainRead());
    crowd.warmThen(
        Crowd.asking(sql),
        Batch.REPEATED_READS,
        () -> {
          crowd.send(Crowd.except(1, Crowd.asking(sql).apply(2_000_000_000), Crowd.plainRead()));
          assertOthersAnswered(1);
          crowd.pooler.awaitBackends(1, "state = 'active' AND now() - query_start > '300 ms'");
          crowd.client(1).cancel();
          crowd.client(1).ready("57014");
        });
    crowd.seat(2, i -> crowd.pooler.client());
    assertThat(crowd.shared(() -> crowd.askAndCompare(Crowd.asking(sql)))).isZero();
  }

  @Test
  void aClientsOwnTimeoutsStillApply() {
    for (String timeout : List.of("lock_timeout", "statement_timeout")) {
      crowd.seat(2, i -> crowd.pooler.client(timeout, "300ms"));
      eventually().until(() -> crowd.shared(() -> crowd.ask(KINDS)) > 0);
      crowd.pooler.inspect("BEGIN", "LOCK kinds");
      crowd
          .ask(KINDS)
          .forEach(reply -> reply.expect(timeout.equals("lock_timeout") ? "55P03" : "57014"));
      crowd.pooler.inspect("COMMIT");
    }
  }

  @Test
  void aCancelIsAnsweredForItsSenderAloneAndNeverSentToTheServer() {
    String sql = "SELECT name FROM items WHERE id = # AND name <> '%s'";
    crowd.warm(Crowd.asking(sql.formatted("free")));
    crowd.tap.hold("'held'");
    crowd.send(Crowd.asking(sql.formatted("held")));
    crowd.tap.awaitHeld();
    crowd.client(1).cancel();
    crowd.tap.release();
    assertOthersAnswered(1);
    assertThat(crowd.client(1).until("Z").types()).matches("T?EZ|TDCZ");
    assertThat(crowd.client(1).value("SELECT 'next'")).isEqualTo("next");
    assertThat(crowd.tap.cancels()).isZero();
  }

  @Test
  void aClientThatLeavesInMidBatchDisturbsNobody() {
    String sql = "SELECT name FROM items WHERE id = # AND name <> '%s'";
    crowd.warm(Crowd.asking(sql.formatted("free")));
    crowd.tap.hold("'held'");
    crowd.send(Crowd.asking(sql.formatted("held")));
    crowd.tap.awaitHeld();
    crowd.client(1).close();
    crowd.tap.release();
    assertOthersAnswered(1);
    assertThat(crowd.tap.cancels()).isZero();
  }

  @Test
  void aViewThatBeganToWriteUnnoticedWritesOncePerCall() {
    IntFunction<byte[]> reads = Crowd.asking("SELECT name FROM named WHERE id = #");
    crowd.warm(reads);
    crowd.pooler.inspect(
        "CREATE OR REPLACE VIEW named AS SELECT id, (SELECT nextval('ticket')::text) AS name FROM"
            + " items");
    assertThat(crowd.ask(reads).stream().map(ServerMessages::value))
        .containsExactlyInAnyOrder("1", "2", "3", "4", "5", "6", "7", "8");
  }

  @Test
  void aSharedConnectionThatReportsAChangedParameterIsClosed() {
    IntFunction<byte[]> reads = Crowd.asking("SELECT name FROM named WHERE id = #");
    crowd.warm(reads);
    crowd.pooler.inspect(
        "CREATE OR REPLACE VIEW named AS SELECT id, (SELECT set_config('TimeZone', 'Asia/Tokyo',"
            + " false)) AS name FROM items");
    crowd.ask(reads).forEach(ServerMessages::expect);
    for (Wire holder : List.of(crowd.pooler.holder(), crowd.pooler.holder())) {
      assertThat(holder.value("SHOW TimeZone")).isEqualTo("UTC");
    }
  }

  @Test
  void aReadThatDdlHasJustMadeStatefulRunsAgainAlone() {
    IntFunction<byte[]> requests = Crowd.asking("SELECT name FROM named WHERE id = #");
    crowd.warm(requests);
    crowd
        .pooler
        .direct()
        .execute(
            "CREATE OR REPLACE VIEW named AS SELECT id, set_config('app.id', id::text, false) AS name FROM items");
    assertThat(crowd.shared(() -> crowd.askAndCompare(requests))).isZero();
    assertThat(crowd.client(3).value("SHOW app.id")).isEqualTo("3");
    assertThat(crowd.pooler.client().value("SELECT current_setting('app.id', true)")).isNull();
  }

  @Test
  void harmlessDdlCostsNoRepeat() {
    crowd.warm(Crowd.plainRead());
    eventually()
        .until(
            () -> {
              crowd.pooler.inspect("ANALYZE kinds; ALTER TABLE kinds ALTER id SET DEFAULT 1");
              return crowd.shared(() -> crowd.askAndCompare(Crowd.plainRead())) == Crowd.SIZE;
            });
    assertThat(crowd.pooler.count(ServerCloseReason.UNCLEAN.counter)).isZero();
  }
}
