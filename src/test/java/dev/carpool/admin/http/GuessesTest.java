package dev.carpool.admin.http;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.function.IntFunction;
import org.junit.jupiter.api.Test;

/** The limit on wrong passwords, by a clock that the test moves. */
class GuessesTest {
  private long now = -5;
  private final Guesses guesses = new Guesses(() -> now);

  @Test
  void oneAddressGetsABurstAndThenOneASecond() {
    assertThat(allowed(i -> "one")).isEqualTo(Guesses.BURST);
    assertThat(guesses.mayTry("other")).isTrue();
    now += 1_000_000_000;
    assertThat(allowed(i -> "one")).isOne();
  }

  @Test
  void manyAddressesShareALimitThatSparesWhoeverHasBeenIn() {
    guesses.right("operator");
    assertThat(allowed(i -> "stranger " + i)).isEqualTo(Guesses.SHARED_BURST);
    assertThat(allowed(i -> "operator")).isEqualTo(Guesses.BURST);
  }

  private int allowed(IntFunction<String> address) {
    int allowed = 0;
    for (int i = 0; i < 5000; i++) {
      if (guesses.mayTry(address.apply(i))) {
        guesses.wrong(address.apply(i));
        allowed++;
      }
    }
    return allowed;
  }
}
