package dev.carpool.connect;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.transport.Loop;
import io.netty.channel.embedded.EmbeddedChannel;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.util.ArrayList;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;

/** Hundreds of pools' login checks reach a backend a few at a time. */
class TurnsTest {
  @Test
  void aFewRunAtOnceAndStuckOnesHoldUpNobody() {
    var channel = new EmbeddedChannel();
    channel.freezeTime();
    var turns = new Turns(new Loop(channel.eventLoop(), System::nanoTime), 8, 100);
    var started = new ArrayList<Promise<Void>>();
    for (int i = 0; i < 500; i++) {
      turns.run(() -> Future.<Void>future(started::add));
    }
    assertThat(started).hasSize(8);
    assertThat(turns.isQuiet()).isFalse();
    started.get(0).fail("refused");
    assertThat(started).hasSize(9);
    channel.advanceTimeBy(100, TimeUnit.MILLISECONDS);
    channel.runScheduledPendingTasks();
    assertThat(started).hasSize(17);
    for (int i = 0; i < 500; i++) {
      started.get(i).tryComplete();
    }
    assertThat(turns.isQuiet()).isTrue();
  }
}
