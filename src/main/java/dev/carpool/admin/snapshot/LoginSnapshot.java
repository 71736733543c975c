package dev.carpool.admin.snapshot;

import dev.carpool.login.RefusalReason;
import java.util.List;
import java.util.Map;

/**
 * One pooler's clients that have not got in.
 *
 * @param inProgress those that have connected and not yet logged in
 * @param held those of them that wait for RESUME
 * @param refused how many have been turned away since the start, by reason
 */
public record LoginSnapshot(int inProgress, List<Held> held, Map<RefusalReason, Long> refused) {
  public static final LoginSnapshot NONE = new LoginSnapshot(0, List.of(), Map.of());

  /** A login to a paused database, and how long it has waited. */
  public record Held(String database, long nanos) {}
}
