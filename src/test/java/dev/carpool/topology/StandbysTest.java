package dev.carpool.topology;

import static dev.carpool.topology.Probes.A;
import static dev.carpool.topology.Probes.B;
import static dev.carpool.topology.Probes.C;
import static dev.carpool.topology.Probes.HOUR;
import static dev.carpool.topology.Probes.STANDBY;
import static dev.carpool.topology.Probes.config;
import static dev.carpool.topology.Probes.detached;
import static dev.carpool.topology.Probes.primary;
import static dev.carpool.topology.Probes.standby;
import static dev.carpool.topology.Probes.upTo;
import static dev.carpool.topology.Topology.Verdict.DROP;
import static dev.carpool.topology.Topology.Verdict.KEEP;
import static dev.carpool.topology.Topology.Verdict.RETIRE;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.topology.HostStatus.Down;
import dev.carpool.topology.HostStatus.Primary;
import dev.carpool.topology.HostStatus.Snapshot;
import dev.carpool.topology.HostStatus.Standby;
import dev.carpool.topology.HostStatus.Unreachable;
import dev.carpool.topology.HostStatus.Wal;
import dev.carpool.topology.Topology.Verdict;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;

/** Whether standby C has the data, by a clock that the test moves. The lag limit is 30 seconds. */
class StandbysTest {
  private static final HostStatus DOWN = new Down();
  private static final HostStatus LOST = new Unreachable();
  private static final int MINUTE = 300;

  private long now;
  private final Topology topology = new Topology(List.of(A, B, C), () -> now, () -> {});

  @Test
  void anIdlePrimaryMakesNoLagButAStandbyThatWasBehindFromTheStartHasIt() {
    assertThat(probe(1, primary(1, 100), DOWN, standby(1, 50))).isEqualTo(RETIRE);
    assertThat(probe(MINUTE, primary(1, 100), DOWN, standby(1, 100))).isEqualTo(KEEP);
    assertThat(probe(5, primary(1, 200), DOWN, standby(1, 100))).isEqualTo(KEEP);
    assertThat(probe(MINUTE, primary(1, 200), DOWN, standby(1, 100))).isEqualTo(RETIRE);
  }

  @Test
  void onlyCommitsAreMissed() {
    probe(1, primary(1, 100), DOWN, standby(1, 100));
    Primary writing = primary(new Wal("x", 1, 0, 900), upTo(100));
    assertThat(probe(MINUTE, writing, DOWN, detached(1, 100))).isEqualTo(KEEP);

    Primary midRecord = primary(new Wal("x", 1, 0, 8192), upTo(101));
    Standby atRecord = standby(new Wal("x", 1, 8000, 8192), upTo(101), 1);
    assertThat(probe(MINUTE, midRecord, DOWN, atRecord)).isEqualTo(KEEP);
  }

  @Test
  void aCommitThatMovesNeitherEndOfTheSnapshotIsMissed() {
    Standby stuck = standby(new Wal("x", 1, 100, 100), new Snapshot(5, 12, 0), 1);
    probe(1, primary(new Wal("x", 1, 0, 100), new Snapshot(5, 12, 2)), DOWN, stuck);
    Primary later = primary(new Wal("x", 1, 0, 200), new Snapshot(5, 12, 1));
    assertThat(probe(MINUTE, later, DOWN, stuck)).isEqualTo(RETIRE);
  }

  @Test
  void aCommitThatIsFlushedAfterItIsSeenIsMissed() {
    probe(1, primary(1, 100), DOWN, standby(1, 100));
    probe(1, primary(new Wal("x", 1, 0, 100), upTo(200)), DOWN, standby(1, 100));
    assertThat(probe(MINUTE, primary(1, 200), DOWN, standby(1, 100))).isEqualTo(RETIRE);
  }

  @Test
  void aCommitFromATimeWhenNobodyProbedMayBeThatOld() {
    probe(1, primary(1, 100), DOWN, standby(1, 100));
    now += HOUR;
    assertThat(probe(1, primary(1, 200), DOWN, standby(1, 100))).isEqualTo(RETIRE);
  }

  @Test
  void aStandbyThatReceivesNothingIsLateUnlessThePrimaryIsKnownToBeDown() {
    probe(1, primary(1, 100), DOWN, standby(1, 100));
    assertThat(probe(MINUTE, DOWN, DOWN, detached(1, 100))).isEqualTo(KEEP);
    assertThat(probe(5, LOST, DOWN, detached(1, 100))).isEqualTo(KEEP);
    assertThat(probe(MINUTE, LOST, DOWN, detached(1, 100))).isEqualTo(RETIRE);
    assertThat(probe(MINUTE, LOST, DOWN, standby(1, 100))).isEqualTo(KEEP);
  }

  @Test
  void aReceiverThatKeepsRestartingReceivesNothing() {
    for (int pid = 1; pid < MINUTE; pid++) {
      probe(1, LOST, LOST, standby(new Wal("x", 1, 100, 100), upTo(100), pid));
    }
    assertThat(topology.judge(C, STANDBY)).isEqualTo(RETIRE);
  }

  @Test
  void withoutAPrimaryAStandbyIsMeasuredByWholeRecordsAndByTheOthers() {
    Standby midRecord = standby(new Wal("x", 1, 8000, 8192), upTo(1), 1);
    assertThat(probe(MINUTE, LOST, LOST, midRecord)).isEqualTo(KEEP);
    assertThat(probe(MINUTE, LOST, standby(1, 9000), midRecord)).isEqualTo(RETIRE);
  }

  @Test
  void aStandbyPastTheForkStaysOutWhenTheNewPrimaryOvertakesIt() {
    probe(1, primary(1, 500), standby(1, 100), standby(1, 500));
    assertThat(probe(2, DOWN, promoted(200), standby(1, 500))).isEqualTo(DROP);
    assertThat(probe(1, DOWN, promoted(500), standby(1, 500))).isEqualTo(DROP);
    probe(1, DOWN, promoted(600), standby(1, 550));
    assertThat(topology.choices(config("backend_target: standby, backend_max_lag: 0"))).isEmpty();

    var rewound = new Standby("again", upTo(600), new Wal("x", 2, 600, 600), 2, 0, null);
    assertThat(probe(1, DOWN, promoted(600), rewound)).isEqualTo(KEEP);
  }

  @Test
  void aForkIsFoundThoughTheNewPrimaryIsAlreadyFurther() {
    Primary sameIds = primary(new Wal("x", 2, 100, 900), upTo(500));
    assertThat(probe(1, DOWN, sameIds, standby(1, 500))).isEqualTo(RETIRE);
    assertThat(probe(10, DOWN, sameIds, standby(1, 500))).isEqualTo(DROP);
  }

  @Test
  void aStandbyThatFollowsThePromotionIsKeptThoughItsControlFileLags() {
    probe(1, primary(1, 100), standby(1, 100), standby(1, 100));
    assertThat(probe(10, DOWN, primary(new Wal("x", 2, 100, 150), upTo(100)), detached(1, 100)))
        .isEqualTo(KEEP);
    probe(1, DOWN, promoted(200), standby(1, 100));
    for (int position = 300; position < 2000; position += 100) {
      assertThat(probe(1, DOWN, promoted(position), standby(1, position + 10))).isEqualTo(KEEP);
    }
  }

  @Test
  void aStandbyThatFollowsTheOldPrimaryIsNotTakenForOneThatKeepsUp() {
    probe(1, primary(1, 100), standby(1, 100), standby(1, 100));
    for (int position = 300; position < 2000; position += 100) {
      assertThat(probe(1, primary(1, position - 10), promoted(position), standby(1, position - 10)))
          .isEqualTo(RETIRE);
    }
  }

  @Test
  void aStandbyOfAnotherClusterOrOfARestoredPrimaryIsNotUsed() {
    assertThat(probe(1, primary(1, 100), DOWN, standby(new Wal("y", 1, 100, 100), upTo(100), 1)))
        .isEqualTo(DROP);
    probe(1, primary(1, 500), DOWN, standby(1, 500));
    probe(10, primary(1, 200), DOWN, standby(1, 500));
    assertThat(probe(1, primary(1, 600), DOWN, standby(1, 500))).isEqualTo(DROP);
  }

  @Test
  void withoutPositionsTheLagIsTheStatedOneOrElseThatOfTheTransactions() {
    var writer = new Primary("p", upTo(200), null);
    assertThat(probe(MINUTE, writer, DOWN, new Standby("s", upTo(100), null, -1, 0, 5L)))
        .isEqualTo(KEEP);
    assertThat(probe(1, writer, DOWN, new Standby("s", upTo(200), null, -1, 0, HOUR)))
        .isEqualTo(RETIRE);
    assertThat(probe(1, writer, DOWN, new Standby("s", upTo(200), null, -1, 0, null)))
        .isEqualTo(KEEP);
    assertThat(probe(1, writer, DOWN, new Standby("s", upTo(100), null, -1, 0, null)))
        .isEqualTo(RETIRE);
  }

  private static Primary promoted(long position) {
    return primary(new Wal("x", 2, 100, position), upTo(position));
  }

  /** Reports so many times, five to the second, and returns the verdict on C. */
  private Verdict probe(int times, HostStatus a, HostStatus b, HostStatus c) {
    topology.beginProbing();
    for (int i = 0; i < times; i++) {
      now += TimeUnit.MILLISECONDS.toNanos(200);
      topology.saw(A, a);
      topology.saw(B, b);
      topology.saw(C, c);
    }
    return topology.judge(C, STANDBY);
  }
}
