package dev.carpool.admin.monitor;

import dev.carpool.admin.snapshot.LoginSnapshot;
import dev.carpool.login.RefusalReason;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The books on clients that have not got in, summed over the poolers. Admin event loop only. */
public final class Logins {
  private final Map<Integer, LoginSnapshot> latest = new HashMap<>();
  private final Map<RefusalReason, Long> refused = new EnumMap<>(RefusalReason.class);
  private final Burst atLimit = new Burst();

  Logins() {}

  void update(int pooler, LoginSnapshot next, long at) {
    LoginSnapshot before = latest.getOrDefault(pooler, LoginSnapshot.NONE);
    latest.put(pooler, next);
    next.refused()
        .forEach(
            (reason, total) -> {
              long more = total - before.refused().getOrDefault(reason, 0L);
              if (more > 0) {
                refused.merge(reason, more, Long::sum);
                atLimit.add(reason == RefusalReason.LIMIT ? more : 0, at);
              }
            });
  }

  /** Gives the refusals since the last call. */
  Map<RefusalReason, Long> roll() {
    Map<RefusalReason, Long> last = Map.copyOf(refused);
    refused.clear();
    return last;
  }

  Burst atLimit() {
    return atLimit;
  }

  /** The clients that have connected and not yet logged in. */
  public int inProgress() {
    return latest.values().stream().mapToInt(LoginSnapshot::inProgress).sum();
  }

  /** Those that wait for RESUME. */
  public List<LoginSnapshot.Held> held() {
    return latest.values().stream().flatMap(logins -> logins.held().stream()).toList();
  }
}
