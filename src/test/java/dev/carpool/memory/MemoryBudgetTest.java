package dev.carpool.memory;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.protocol.PgError;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class MemoryBudgetTest {
  private static final int MB = 1 << 20;
  private static final long SECOND = 1_000_000_000;

  private final MemoryBudget budget = new MemoryBudget(new MemoryLimits(100 * MB, 50 * MB));
  private final Reservations reservations = new Reservations(budget);
  private final List<String> events = new ArrayList<>();

  @Test
  void theLargestCacheShrinksBeforeAnyClientSuffers() {
    Cached large = new Cached(40 * MB);
    Cached small = new Cached(5 * MB);
    new Client("a", Holding.STATEMENTS, 70 * MB);
    budget.enforce();
    assertThat(List.of(large.bytes, small.bytes)).containsExactly(20L * MB, 5L * MB);
    assertThat(budget.refusal(70 * MB)).isNull();
    assertThat(events).isEmpty();
  }

  @Test
  void aCacheThatCannotShrinkIsNotAskedAgainUntilMoreIsCached() {
    budget.charge(Holding.SHAPES, 60 * MB);
    budget.add(
        new MemoryBudget.Cache() {
          @Override
          public long cachedBytes() {
            return 60 * MB;
          }

          @Override
          public void shrink() {
            events.add("asked");
          }
        });
    budget.trimCaches();
    budget.trimCaches();
    assertThat(events).hasSize(1);
    Cached other = new Cached(5 * MB);
    budget.trimCaches();
    assertThat(other.bytes).isZero();
  }

  @Test
  void onlyThoseWhoHoldMostAreRefusedAndThenDisconnected() {
    new Client("small", Holding.STATEMENTS, 5 * MB);
    new Client("large", Holding.STATEMENTS, 80 * MB);
    budget.enforce();
    assertThat(budget.refusal(80 * MB).sqlState()).isEqualTo("53200");
    assertThat(budget.refusal(5 * MB)).isNull();
    assertThat(budget.loginRefusal()).isNull();
    assertThat(events).isEmpty();
    new Client("late", Holding.CLIENTS, 10 * MB);
    budget.enforce();
    assertThat(events).containsExactly("large evicted");
  }

  @Test
  void aCrowdOfModestClientsKeepsNewcomersOut() {
    IntStream.range(0, 85).forEach(n -> new Client("c" + n, Holding.CLIENTS, MB));
    budget.enforce();
    assertThat(budget.loginRefusal().message()).contains("limit of 90 MB");
    assertThat(events).isEmpty();
  }

  @Test
  void sharesFallWithBuffersAndTheLargestBacklogGoes() {
    new Client("small", Holding.UNSENT, 1000);
    assertThat(budget.share()).isEqualTo(MemoryBudget.READ_BYTES);
    new Client("large", Holding.UNSENT, 51 * MB);
    assertThat(budget.share()).isLessThan(MemoryBudget.READ_BYTES);
    budget.enforce();
    assertThat(events).containsExactly("large evicted");
  }

  @Test
  void roomIsGivenInOrderButALinkedClientNeverWaitsForThoseWhoWaitForIt() {
    Client first = sender("first");
    Client linked = sender("linked");
    linked.linked = true;
    assertThat(reservations.claim(first, 19 * MB, 0)).isTrue();
    assertThat(reservations.claim(sender("second"), 8 * MB, 0)).isFalse();
    assertThat(reservations.claim(sender("third"), 1000, 0)).isFalse();
    assertThat(reservations.claim(linked, 8 * MB, 0)).isTrue();
    reservations.release(first);
    reservations.serve(0);
    assertThat(events).containsExactly("second has room", "third has room");
  }

  @Test
  void aStalledSenderKeepsItsRoomOnlyWhileNobodyWaits() {
    reservations.claim(sender("stalled"), 19 * MB, 0);
    reservations.serve(20 * SECOND);
    assertThat(events).isEmpty();
    reservations.claim(sender("next"), 8 * MB, 20 * SECOND);
    reservations.serve(20 * SECOND);
    assertThat(events).containsExactly("stalled evicted", "next has room");
  }

  @Test
  void theWaitForRoomHasADeadline() {
    reservations.claim(sender("holder"), 19 * MB, 0);
    reservations.claim(sender("waiter"), 8 * MB, 0);
    reservations.serve(6 * SECOND);
    assertThat(events).containsExactly("waiter evicted");
  }

  private Client sender(String name) {
    return new Client(name, Holding.REQUESTS, 0);
  }

  private final class Cached implements MemoryBudget.Cache {
    long bytes;

    Cached(long bytes) {
      this.bytes = bytes;
      budget.add(this);
      budget.charge(Holding.SHAPES, bytes);
    }

    @Override
    public long cachedBytes() {
      return bytes;
    }

    @Override
    public void shrink() {
      bytes /= 2;
      budget.charge(Holding.SHAPES, -bytes);
    }
  }

  private final class Client implements Reservations.Sender {
    final String name;
    final Holding holding;
    final long bytes;
    boolean linked;

    Client(String name, Holding holding, long bytes) {
      this.name = name;
      this.holding = holding;
      this.bytes = bytes;
      budget.add(this);
      budget.charge(holding, bytes);
    }

    @Override
    public long bytes(Holding.Kind kind) {
      return kind == holding.kind ? bytes : 0;
    }

    @Override
    public void evict(PgError reason) {
      events.add(name + " evicted");
      budget.charge(holding, -bytes);
      budget.remove(this);
      reservations.release(this);
    }

    @Override
    public boolean isLinked() {
      return linked;
    }

    @Override
    public boolean isReceiving() {
      return true;
    }

    @Override
    public long patience() {
      return 5 * SECOND;
    }

    @Override
    public void onRoom() {
      events.add(name + " has room");
    }
  }
}
