package dev.carpool.login;

import static dev.carpool.login.RecentLookups.FRESH;
import static dev.carpool.login.RecentLookups.PERIOD_NANOS;
import static org.assertj.core.api.Assertions.assertThat;

import io.vertx.core.Future;
import java.util.Optional;
import org.junit.jupiter.api.Test;

class RecentLookupsTest {
  private final RecentLookups recent = new RecentLookups();

  @Test
  void aBurstSharesAnAnswerForHalfASecond() {
    assertThat(queries(100, "ann", "a", 0)).isEqualTo(FRESH);
    assertThat(queries(1, "ann", "a", PERIOD_NANOS - 1)).isZero();
    assertThat(queries(1, "bob", "a", PERIOD_NANOS - 1)).isOne();
    assertThat(queries(1, "ann", "b", PERIOD_NANOS - 1)).isOne();
    assertThat(queries(1, "ann", "a", PERIOD_NANOS)).isOne();
  }

  @Test
  void aRefusedPasswordEndsTheSharing() {
    queries(100, "ann", "a", 0);
    recent.forget("ann");
    assertThat(queries(1, "ann", "a", 0)).isOne();
  }

  private int queries(int logins, String user, String source, long now) {
    int[] count = {0};
    for (int i = 0; i < logins; i++) {
      var unused =
          recent.get(
              user,
              source,
              now,
              () -> {
                count[0]++;
                return Future.succeededFuture(Optional.empty());
              });
    }
    return count[0];
  }
}
