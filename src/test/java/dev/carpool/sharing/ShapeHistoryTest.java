package dev.carpool.sharing;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

class ShapeHistoryTest {
  private static final long SECOND = 1_000_000_000;
  private static final long FAST = 100_000;

  private final NewShapes newShapes = new NewShapes();
  private final ShapeHistory history = new ShapeHistory();

  @Test
  void threeGoodRunsEarnAPlace() {
    assertThat(runsToEarn()).isEqualTo(3);
    assertThat(history.cost()).isEqualTo(FAST);
  }

  @Test
  void aSlowOrLargeRunStartsOver() {
    runsToEarn();
    history.ranAlone(ShapeHistory.SLOW_NANOS + 1, 0, newShapes);
    assertThat(runsToEarn()).isEqualTo(3);
    history.ranAlone(FAST, ShapeHistory.SMALL_BYTES + 1, newShapes);
    assertThat(runsToEarn()).isEqualTo(3);
    history.doubt();
    assertThat(runsToEarn()).isEqualTo(1);
  }

  @Test
  void eachSpoiledBatchLengthensTheProbationUntilTenQuietSeconds() {
    history.lose(SECOND);
    runsToEarn();
    history.lose(2 * SECOND);
    assertThat(runsToEarn()).isEqualTo(12);
    history.lose(3 * SECOND);
    assertThat(runsToEarn()).isEqualTo(48);
    history.lose(14 * SECOND);
    assertThat(runsToEarn()).isEqualTo(12);
  }

  @Test
  void theCostFallsAtOnceAndRisesSlowly() {
    runsToEarn();
    history.ranShared(10);
    assertThat(history.cost()).isBetween(FAST, FAST + FAST / 100);
    history.ranShared(0.5);
    assertThat(history.cost()).isBetween(FAST / 2, FAST / 2 + FAST / 100);
  }

  @Test
  void newShapesAreTrustedAfterALongRowUntilOneFails() {
    int ranAlone = 0;
    ShapeHistory next;
    do {
      next = new ShapeHistory();
      next.admit(newShapes);
      if (!next.isGood()) {
        next.ranAlone(ranAlone++ == 99 ? ShapeHistory.SLOW_NANOS + 1 : FAST, 100, newShapes);
      }
    } while (!next.isGood() && ranAlone < 1000);
    assertThat(ranAlone).isEqualTo(600);
    next.doubt();
    history.admit(newShapes);
    assertThat(history.isGood()).isFalse();
  }

  private int runsToEarn() {
    int runs = 0;
    for (; !history.isGood(); runs++) {
      history.ranAlone(FAST, 100, newShapes);
    }
    return runs;
  }
}
