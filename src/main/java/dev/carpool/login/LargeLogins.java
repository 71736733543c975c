package dev.carpool.login;

import dev.carpool.memory.Holding;
import dev.carpool.memory.MemoryBudget;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Consumer;

/**
 * The memory of logins in progress that have sent more than is usual. Anybody can start those, so
 * they have a small part of the budget and displace only each other, oldest first. Owned by the
 * pooler's event loop.
 */
final class LargeLogins {
  private static final int USUAL_BYTES = 4096;

  private final MemoryBudget budget;
  private final long limit;
  private final Map<Consumer<PgError>, Long> held = new LinkedHashMap<>();

  LargeLogins(MemoryBudget budget) {
    this.budget = budget;
    limit = budget.limits.heap() / 16;
  }

  /** Records all that a login holds. It is known by the way to refuse it, which must release it. */
  void hold(Consumer<PgError> login, long bytes) {
    if (bytes <= USUAL_BYTES) {
      return;
    }
    Long before = held.put(login, bytes);
    budget.charge(Holding.LOGINS, before == null ? bytes : bytes - before);
    while (held.size() > 1 && budget.held(Holding.LOGINS) > limit) {
      held.keySet()
          .iterator()
          .next()
          .accept(
              PgError.fatal(
                  SqlState.OUT_OF_MEMORY,
                  "out of memory: Carpool has reached its limit of %d kB for large logins in progress"
                      .formatted(limit >> 10)));
    }
  }

  void release(Consumer<PgError> login) {
    Long bytes = held.remove(login);
    budget.charge(Holding.LOGINS, bytes == null ? 0 : -bytes);
  }
}
