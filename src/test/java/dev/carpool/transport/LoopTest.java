package dev.carpool.transport;

import static org.assertj.core.api.Assertions.assertThat;

import io.vertx.core.Context;
import io.vertx.core.Vertx;
import io.vertx.junit5.VertxExtension;
import io.vertx.junit5.VertxTestContext;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;

@ExtendWith(VertxExtension.class)
class LoopTest {
  @Test
  void aTurnEndsWithAllItsTasksAndThoseThatTheyAdd(Vertx vertx, VertxTestContext test) {
    Context context = vertx.getOrCreateContext();
    Loop loop = new Loop(Transports.eventLoop(context), System::nanoTime);
    List<String> order = new ArrayList<>();
    context.runOnContext(
        turn -> {
          loop.atEndOfTurn(() -> loop.atEndOfTurn(() -> order.add("added")));
          context.runOnContext(
              later -> {
                test.verify(() -> assertThat(order).containsExactly("read", "task", "added"));
                test.completeNow();
              });
          loop.atEndOfTurn(() -> order.add("task"));
          order.add("read");
        });
  }
}
