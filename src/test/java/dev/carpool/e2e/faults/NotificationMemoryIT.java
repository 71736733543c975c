package dev.carpool.e2e.faults;

import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Wire;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The jar in a small heap, with more notifications than it could hold for each listener. */
class NotificationMemoryIT {
  private static final int PAYLOAD_BYTES = 7000;

  @RegisterExtension static final SmallHeap JAR = new SmallHeap(48, 4);

  @Test
  void aBurstIsStoredOnceAndReachesEveryListenerInOrder() {
    Wire busy = listener();
    busy.sql("BEGIN", "SELECT 1");
    List<Wire> listeners = Stream.generate(this::listener).limit(100).toList();
    notify(0, 800);
    eventually().until(() -> JAR.held("holding=\"notifications\"") > 800 * PAYLOAD_BYTES);
    assertThat(JAR.held("holding=\"notifications\"")).isLessThan(900 * PAYLOAD_BYTES);
    Parallel.run(listeners.size(), i -> expect(listeners.get(i), 0, 800));
    busy.sql("COMMIT");
    expect(busy, 0, 800);
    eventually().until(() -> JAR.held("holding=\"notifications\"") == 0);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void theSlowestListenerIsDisconnectedAndNoOther(boolean inTransaction) {
    Wire slow = listener();
    Wire prompt = listener();
    if (inTransaction) {
      slow.sql("BEGIN", "SELECT 1");
    }
    for (int from = 0; from < 6000; from += 200) {
      notify(from, from + 200);
      expect(prompt, from, from + 200);
    }
    assertThat(slow.drain().errors()).containsExactly("53200");
  }

  @Test
  void aSlowListenerStillGetsWhatPrecededItsUnlisten() {
    Wire slow = listener();
    Wire prompt = listener();
    notify(0, 1500);
    expect(prompt, 0, 1500);
    slow.sql("UNLISTEN *");
    expect(slow, 0, 1500);
  }

  private Wire listener() {
    Wire client = JAR.client();
    client.sql("LISTEN c0; LISTEN c1");
    return client;
  }

  private static void notify(int from, int to) {
    JAR.direct()
        .execute(
            "SELECT pg_notify('c' || n %% 2, rpad(n || ' ', %d)) FROM generate_series(%d, %d) n"
                .formatted(PAYLOAD_BYTES, from, to - 1));
  }

  private static void expect(Wire listener, int from, int to) {
    for (int n = from; n < to; n++) {
      assertThat(listener.notified()).startsWith("c" + n % 2 + ":" + n + " ");
    }
  }
}
