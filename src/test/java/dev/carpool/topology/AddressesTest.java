package dev.carpool.topology;

import static dev.carpool.topology.Addresses.Standing.COMPARE;
import static dev.carpool.topology.Addresses.Standing.DRIFT;
import static dev.carpool.topology.Addresses.Standing.LEAVE;
import static dev.carpool.topology.Addresses.Standing.STAY;
import static dev.carpool.topology.Probes.A;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.topology.Addresses.Standing;
import io.vertx.core.Future;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;

/** What becomes of a connection to a name's first address, by a clock that the test moves. */
class AddressesTest {
  private long now;
  private int moves;
  private final Addresses addresses = new Addresses(List.of(A), 0, () -> moves++);

  @Test
  void anotherServerIsFollowedEveryTimeAndAskedAboutByOnePool() {
    for (int failover = 1; failover <= 3; failover++) {
      assertThat(answer(2)).isEqualTo(COMPARE);
      assertThat(answer(2)).isEqualTo(STAY);
      addresses.compared(A, address(1), null, now);
      assertThat(List.of(answer(2), answer(3))).containsOnly(LEAVE);
      assertThat(moves).isEqualTo(failover);
      assertThat(answer(1)).isEqualTo(STAY);
    }
  }

  @Test
  void aRotatingNameKeepsAnAddressUntilItStaysAway() {
    assertThat(sameDataAt(2)).isEqualTo(DRIFT);
    assertThat(sameDataAt(3)).isEqualTo(STAY);
    assertThat(List.of(answer(1), answer(2), answer(3), answer(1))).containsOnly(STAY);
    long given = now;
    while (now - given < Addresses.ROTATION - TimeUnit.SECONDS.toNanos(4)) {
      assertThat(List.of(sameDataAt(2), sameDataAt(3))).containsOnly(STAY);
    }
    sameDataAt(2);
    sameDataAt(3);
    assertThat(sameDataAt(2)).isEqualTo(DRIFT);
  }

  @Test
  void anOldComparisonIsNotTrustedAtTheNextChange() {
    sameDataAt(2);
    answer(1);
    now += Addresses.REMEMBERED / 2;
    answer(1);
    now += Addresses.REMEMBERED / 2;
    assertThat(answer(2)).isEqualTo(COMPARE);
  }

  @Test
  void aFailedLookUpChangesNothing() {
    answer(1);
    now += TimeUnit.SECONDS.toNanos(1);
    addresses.refresh(name -> Future.failedFuture("no answer"), now);
    assertThat(addresses.standing(A, address(1), 0, now)).isEqualTo(STAY);
  }

  private Standing sameDataAt(int last) {
    if (answer(last) == COMPARE) {
      addresses.compared(A, address(1), address(last), now);
    }
    return answer(last);
  }

  /** A second passes, and the name gives one address. */
  private Standing answer(int last) {
    now += TimeUnit.SECONDS.toNanos(1);
    addresses.refresh(name -> Future.succeededFuture(List.of(address(last))), now);
    return addresses.standing(A, address(1), 0, now);
  }

  private static InetSocketAddress address(int last) {
    return InetSocketAddress.createUnresolved("127.0.0." + last, 5432);
  }
}
