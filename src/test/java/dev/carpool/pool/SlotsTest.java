package dev.carpool.pool;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.config.Settings;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** How far a user's limit is passed, however many connections are wanted and however long. */
class SlotsTest {
  private long now;
  private final Slots slots = new Slots(() -> now);
  private final ConnectionCap cap =
      new ConnectionCap(slots, new ConnectionCap.Scope(Settings.MAX_USER_CONNECTIONS, "u"), 3, now);

  @Test
  void aFullLimitLetsTwoErrandsAndOneWatchPass() {
    assertThat(take(Purpose.CLIENTS)).hasSize(3);
    List<Slot> errands = take(Purpose.ERRAND);
    assertThat(errands).hasSize(2);
    assertThat(take(Purpose.WATCH)).hasSize(1);
    errands.get(0).release();
    assertThat(take(Purpose.ERRAND)).hasSize(1);
  }

  @Test
  void watchesThatHaveUsedItUpShutOutNeitherLoginsNorQueries() {
    assertThat(take(Purpose.WATCH)).hasSize(3);
    assertThat(take(Purpose.ERRAND)).hasSize(2);
    assertThat(take(Purpose.CLIENTS)).hasSize(1);
  }

  private List<Slot> take(Purpose purpose) {
    long since = now;
    now += TimeUnit.MINUTES.toNanos(1);
    return Stream.generate(() -> new Slots.Claim(List.of(cap), purpose, () -> {}))
        .limit(10)
        .map(
            claim -> {
              Slot slot = claim.ask(since, 1, 0);
              claim.withdraw();
              return slot;
            })
        .filter(Objects::nonNull)
        .toList();
  }
}
