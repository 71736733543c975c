package dev.carpool.topology;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class WalPositionTest {
  @ParameterizedTest
  @CsvSource({
    "A/F3000028, AF3000000",
    "A/F3002018, AF3002000",
    "A/F3002028, AF3002028",
    "0/1002020, 1002020"
  })
  void aPositionBehindAHeaderIsTheEndOfThePageBefore(String insert, String end) {
    assertThat(WalPosition.endBefore(WalPosition.parse(insert), 8192, 16 << 20))
        .isEqualTo(Long.parseLong(end, 16));
  }
}
