package dev.carpool.topology;

import static dev.carpool.topology.Probes.A;
import static dev.carpool.topology.Probes.B;
import static dev.carpool.topology.Probes.PRIMARY;
import static dev.carpool.topology.Probes.STANDBY;
import static dev.carpool.topology.Probes.primary;
import static dev.carpool.topology.Probes.standby;
import static dev.carpool.topology.Probes.upTo;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.config.BackendConfig;
import dev.carpool.topology.HostStatus.Primary;
import dev.carpool.topology.HostStatus.Silent;
import dev.carpool.topology.HostStatus.Standby;
import dev.carpool.topology.HostStatus.Unreachable;
import dev.carpool.topology.HostStatus.Wal;
import dev.carpool.topology.Topology.Verdict;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** The orders of events that real servers cannot be made to produce on demand. */
class TopologyTest {
  private long now;
  private int failovers;
  private final Topology topology = new Topology(List.of(A, B), () -> now, () -> failovers++);

  @BeforeEach
  void watch() {
    topology.beginProbing();
  }

  @Test
  void theFirstToAnswerIsNotChosenBeforeAllHaveBeenAsked() {
    topology.saw(A, primary(1, 0));
    assertThat(topology.choices(PRIMARY)).isEmpty();
    topology.saw(B, primary(2, 0));
    assertThat(topology.choices(PRIMARY)).containsExactly(B);
  }

  @Test
  void theOldPrimaryIsDroppedBeforeTheNewOneIsUsedAndNeverReturns() {
    topology.saw(A, primary(1, 0));
    topology.saw(B, standby(1, 0));
    topology.saw(B, primary(2, 0));
    assertThat(topology.judge(A, PRIMARY)).isEqualTo(Verdict.DROP);
    assertThat(topology.choices(PRIMARY)).isEmpty();
    assertThat(failovers).isOne();
    now += Topology.HANDOVER;
    topology.saw(B, new Unreachable());
    topology.saw(A, primary(1, 0));
    assertThat(topology.choices(PRIMARY)).containsExactly(B);
  }

  @Test
  void failingProbesAloneDeposeNobody() {
    topology.saw(A, primary(1, 0));
    topology.saw(B, standby(1, 0));
    topology.saw(A, new Silent());
    topology.saw(B, new Unreachable());
    assertThat(topology.judge(A, PRIMARY)).isEqualTo(Verdict.KEEP);
    assertThat(topology.judge(B, STANDBY)).isEqualTo(Verdict.KEEP);
    topology.saw(B, new Silent());
    assertThat(topology.judge(B, STANDBY)).isEqualTo(Verdict.DROP);
  }

  @Test
  void aRebuiltClusterStartsItsTimelinesAgain() {
    topology.saw(A, primary(5, 0));
    topology.saw(B, new Unreachable());
    topology.saw(A, primary(new Wal("y", 1, 0, 0), upTo(0)));
    assertThat(topology.choices(PRIMARY)).containsExactly(A);
  }

  @Test
  void sightingsFromBeforeAGapInTheWatchAreNotTrusted() {
    topology.saw(A, primary(1, 0));
    topology.saw(B, standby(1, 0));
    topology.endProbing();
    now += Topology.STALE;
    topology.beginProbing();
    topology.saw(A, primary(1, 0));
    assertThat(topology.choices(PRIMARY)).isEmpty();
  }

  @Test
  void aPromotionVoidsWhatLoginsFoundEvenIfNoPrimaryWasKnown() {
    topology.saw(A, new Unreachable());
    topology.saw(B, standby(1, 0));
    topology.saw(B, primary(2, 0));
    assertThat(failovers).isOne();
  }

  @Test
  void anyTakesThePrimaryAndTheStandbysThatAnswer() {
    BackendConfig any = Probes.config("backend_target: any");
    topology.saw(A, primary(1, 100));
    topology.saw(B, standby(1, 100));
    assertThat(topology.choices(any)).containsExactlyInAnyOrder(A, B);
    topology.saw(A, new Unreachable());
    assertThat(topology.choices(any)).containsExactly(B);
    topology.saw(A, primary(1, 100));
    topology.saw(B, new Unreachable());
    assertThat(topology.choices(any)).containsExactly(A);
  }

  @Test
  void withoutTimelinesOneServerMayHaveTwoAddressesButTwoServersAreATie() {
    topology.saw(A, writer("one"));
    topology.saw(B, writer("two"));
    assertThat(topology.choices(PRIMARY)).isEmpty();
    topology.saw(B, writer("one"));
    assertThat(topology.choices(PRIMARY)).containsExactly(A);
  }

  @Test
  void withoutTimelinesAReplacedPrimaryReturnsOnlyByRestarting() {
    topology.saw(A, writer("one"));
    topology.saw(B, new Standby("two", upTo(0), null, -1, 0, null));
    topology.saw(B, writer("two"));
    assertThat(topology.judge(A, PRIMARY)).isEqualTo(Verdict.DROP);
    topology.saw(B, new Unreachable());
    topology.saw(A, writer("one"));
    now += Topology.HANDOVER;
    assertThat(topology.choices(PRIMARY)).containsExactly(B);
    topology.saw(A, writer("three"));
    now += Topology.HANDOVER;
    assertThat(topology.choices(PRIMARY)).containsExactly(A);
  }

  private static Primary writer(String server) {
    return new Primary(server, upTo(0), null);
  }
}
