package dev.carpool.e2e.faults;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.CarpoolProcess;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** The jar under the container's memory limit, with as many listeners as a pooler admits. */
class NotificationBurstIT {
  private static final int LISTENERS = 5000;
  private static final int ROWS = 5000;
  private static final int MESSAGE_BYTES = 118;
  private static final int READERS = 2;
  private static final int STEP = 500;

  @Test
  void aBurstReachesThemAll() {
    List<Wire> listeners = new ArrayList<>();
    try (Database direct = Postgres.shared().createDatabase();
        CarpoolProcess pooler =
            CarpoolProcess.start(
                Map.of(
                    "JAVA_TOOL_OPTIONS",
                    "-XX:MaxRAM=512m -XX:MaxRAMPercentage=35 -Xmn16m -XX:+UseSerialGC -XX:+ExitOnOutOfMemoryError"),
                List.of("--backend", Postgres.shared().address(), "--poolers=1"))) {
      while (listeners.size() < LISTENERS) {
        listeners.add(new Wire(direct.via(pooler.port())).login());
        listeners.get(listeners.size() - 1).sql("LISTEN changes");
      }
      direct.execute(
          "SELECT pg_notify('changes', lpad(n::text, 100, '0')) FROM generate_series(1, %d) n"
              .formatted(ROWS));
      Parallel.run(
          READERS,
          reader -> {
            for (int row = STEP; row <= ROWS; row += STEP) {
              for (int i = reader; i < LISTENERS; i += READERS) {
                listeners.get(i).skip((STEP - 1L) * MESSAGE_BYTES);
                assertThat(listeners.get(i).notified()).endsWith("0" + row);
              }
            }
          });
      assertThat(pooler.log()).doesNotContain("java.lang.OutOfMemoryError");
    } finally {
      listeners.forEach(Wire::close);
    }
  }
}
