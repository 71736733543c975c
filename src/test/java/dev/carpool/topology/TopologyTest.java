package dev.carpool.topology;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.config.BackendConfig;
import dev.carpool.config.ConfigLoader;
import dev.carpool.config.HostPort;
import dev.carpool.topology.HostStatus.Primary;
import dev.carpool.topology.HostStatus.Silent;
import dev.carpool.topology.HostStatus.Standby;
import dev.carpool.topology.HostStatus.Unreachable;
import dev.carpool.topology.Topology.Verdict;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** The orders of events that real servers cannot be made to produce on demand. */
class TopologyTest {
  private static final HostPort A = new HostPort("a", 5432);
  private static final HostPort B = new HostPort("b", 5432);
  private static final BackendConfig PRIMARY = config("primary");
  private static final BackendConfig STANDBY = config("standby");
  private static final long HOUR = TimeUnit.HOURS.toNanos(1);

  private long now;
  private int failovers;
  private final Topology topology = new Topology(List.of(A, B), () -> now, () -> failovers++);

  @BeforeEach
  void watch() {
    topology.beginProbing();
  }

  @Test
  void theFirstToAnswerIsNotChosenBeforeAllHaveBeenAsked() {
    topology.saw(A, new Primary("x", 1, 0));
    assertThat(topology.choices(PRIMARY)).isEmpty();
    topology.saw(B, new Primary("x", 2, 0));
    assertThat(topology.choices(PRIMARY)).containsExactly(B);
  }

  @Test
  void theOldPrimaryIsDroppedBeforeTheNewOneIsUsedAndNeverReturns() {
    topology.saw(A, new Primary("x", 1, 0));
    topology.saw(B, new Standby(0, 0, 0, now));
    topology.saw(B, new Primary("x", 2, 0));
    assertThat(topology.judge(A, PRIMARY)).isEqualTo(Verdict.DROP);
    assertThat(topology.choices(PRIMARY)).isEmpty();
    assertThat(failovers).isOne();
    now += Topology.HANDOVER;
    topology.saw(B, new Unreachable());
    topology.saw(A, new Primary("x", 1, 0));
    assertThat(topology.choices(PRIMARY)).containsExactly(B);
  }

  @Test
  void failingProbesAloneDeposeNobody() {
    topology.saw(A, new Primary("x", 1, 0));
    topology.saw(B, new Standby(0, 0, 0, now));
    topology.saw(A, new Silent());
    topology.saw(B, new Unreachable());
    assertThat(topology.judge(A, PRIMARY)).isEqualTo(Verdict.KEEP);
    assertThat(topology.judge(B, STANDBY)).isEqualTo(Verdict.KEEP);
    topology.saw(B, new Silent());
    assertThat(topology.judge(B, STANDBY)).isEqualTo(Verdict.DROP);
  }

  @Test
  void aRebuiltClusterStartsItsTimelinesAgain() {
    topology.saw(A, new Primary("x", 5, 0));
    topology.saw(B, new Unreachable());
    topology.saw(A, new Primary("y", 1, 0));
    assertThat(topology.choices(PRIMARY)).containsExactly(A);
  }

  @Test
  void sightingsFromBeforeAGapInTheWatchAreNotTrusted() {
    topology.saw(A, new Primary("x", 1, 0));
    topology.saw(B, new Standby(0, 0, 0, now));
    topology.endProbing();
    now += Topology.STALE;
    topology.beginProbing();
    topology.saw(A, new Primary("x", 1, 0));
    assertThat(topology.choices(PRIMARY)).isEmpty();
  }

  @Test
  void anIdlePrimaryMakesNoLagButAStandbyThatWasBehindFromTheStartHasIt() {
    topology.saw(B, new Standby(50, 50, HOUR, now));
    topology.saw(A, new Primary("x", 1, 100));
    topology.saw(A, new Primary("x", 1, 100));
    assertThat(topology.choices(STANDBY)).isEmpty();
    now += HOUR;
    topology.saw(A, new Primary("x", 1, 200));
    topology.saw(B, new Standby(100, 100, HOUR, now));
    assertThat(topology.choices(STANDBY)).containsExactly(B);
  }

  private static BackendConfig config(String target) {
    return ConfigLoader.parse("{backend: [a, b], backend_target: " + target + "}")
        .pool("db", "user")
        .backend();
  }
}
