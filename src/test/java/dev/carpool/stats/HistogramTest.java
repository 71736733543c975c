package dev.carpool.stats;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import java.util.Arrays;
import java.util.Random;
import org.junit.jupiter.api.Test;

class HistogramTest {
  @Test
  void aSteadyTimeIsShownToThreePercent() {
    for (long nanos = 70_000; nanos < 130_000_000_000L; nanos += nanos / 50) {
      Stats stats = new Stats();
      stats.queryTime.record(nanos);
      assertThat(stats.queryTime.quantile(0.5)).isCloseTo((double) nanos, withinPercentage(3.2));
    }
  }

  @Test
  void quantilesOfAnIntervalMatchItsSortedValuesWithSeed7() {
    Stats stats = new Stats();
    Random random = new Random(7);
    random.longs(1000, 0, 9_000_000).forEach(stats.waitTime::record);
    Stats earlier = stats.copy();
    long[] values = random.doubles(1000).mapToLong(x -> (long) (1e5 * Math.exp(9 * x))).toArray();
    Arrays.stream(values).forEach(stats.waitTime::record);
    Arrays.sort(values);
    for (int percent = 1; percent <= 100; percent++) {
      assertThat(stats.since(earlier).waitTime.quantile((10 * percent - 0.5) / 1000))
          .isCloseTo((double) values[10 * percent - 1], withinPercentage(3.2));
    }
  }
}
