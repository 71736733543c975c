package dev.carpool.sharing;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

class BatchPacerTest {
  private static final long MICRO = 1000;
  private static final long CHEAP = 10 * MICRO;

  private record Sent(long sentAt, int size) implements BatchPacer.Flight {}

  private final BatchPacer pacer = new BatchPacer();

  @Test
  void cheapReadsNearbyKeepTwoBatchesInFlight() {
    assertThat(fill(CHEAP, 20 * MICRO)).isEqualTo(2);
    pacer.remove(new Sent(0, 16));
    assertThat(pacer.isOpen(CHEAP, 20 * MICRO, 0)).isTrue();
  }

  @Test
  void distanceNeedsMore() {
    assertThat(fill(CHEAP, 1000 * MICRO)).isEqualTo(8);
  }

  @Test
  void costNeedsMore() {
    assertThat(fill(50 * MICRO, 0)).isEqualTo(5);
  }

  @Test
  void aLateBatchHoldsNobodyBack() {
    fill(CHEAP, 20 * MICRO);
    assertThat(pacer.isOpen(CHEAP, 20 * MICRO, 1019 * MICRO)).isFalse();
    assertThat(pacer.isOpen(CHEAP, 20 * MICRO, 1020 * MICRO)).isTrue();
  }

  @Test
  void aBatchTakesAQuarterOfAllReadsOrAtLeastSixteen() {
    assertThat(pacer.batchSize(20)).isEqualTo(16);
    pacer.add(new Sent(0, 100));
    assertThat(pacer.batchSize(100)).isEqualTo(50);
  }

  private int fill(long cost, long roundTrip) {
    int batches = 0;
    for (; pacer.isOpen(cost, roundTrip, 0); batches++) {
      pacer.add(new Sent(0, 16));
    }
    return batches;
  }
}
