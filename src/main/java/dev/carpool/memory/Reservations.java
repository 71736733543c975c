package dev.carpool.memory;

import dev.carpool.protocol.PgError;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/**
 * Hands out room for messages that must be read whole, in the order of asking. Room is taken before
 * a message is read, so those that have begun to arrive can always finish. Belongs to one pooler's
 * event loop.
 */
public final class Reservations {
  /** How long a message may take to arrive while others wait for its room. */
  private static final long ARRIVAL_NANOS = TimeUnit.SECONDS.toNanos(10);

  /** A client with a large message. */
  public interface Sender extends MemoryBudget.Holder {
    /** Whether it has a server connection, for which others who hold room may be waiting. */
    boolean isLinked();

    /** Whether some of the message has yet to arrive. */
    boolean isReceiving();

    /** How long it may wait, in nanoseconds; zero is for ever. */
    long patience();

    /** It has the room that it was made to wait for. */
    void onRoom();
  }

  private record Claim(int bytes, long since) {}

  private final MemoryBudget budget;
  private final Map<Sender, Claim> waiting = new LinkedHashMap<>();
  private final Map<Sender, Claim> granted = new HashMap<>();

  public Reservations(MemoryBudget budget) {
    this.budget = budget;
  }

  /** Takes room and returns true, or queues for it. A sender has one claim at a time. */
  public boolean claim(Sender sender, int bytes, long now) {
    boolean atOnce = (waiting.isEmpty() || sender.isLinked()) && fits(sender, bytes);
    if (atOnce) {
      grant(sender, bytes, now);
    } else {
      waiting.put(sender, new Claim(bytes, now));
    }
    return atOnce;
  }

  /** Ends a claim, granted or not, and returns whether {@link #serve} has anything to do. */
  public boolean release(Sender sender) {
    waiting.remove(sender);
    Claim claim = granted.remove(sender);
    budget.charge(Holding.LARGE_REQUESTS, claim == null ? 0 : -claim.bytes);
    return !waiting.isEmpty();
  }

  /** Grants what fits, and applies the time limits. No client may be at work up the stack. */
  public void serve(long now) {
    if (waiting.isEmpty()) {
      return;
    }
    PgError reason = budget.limits.exceeded(Holding.Kind.BUFFER).asFatal();
    Map.copyOf(granted)
        .forEach(
            (sender, claim) -> {
              if (now - claim.since > ARRIVAL_NANOS && sender.isReceiving()) {
                sender.evict(reason);
              }
            });
    boolean earlierWaits = false;
    for (Sender sender : List.copyOf(waiting.keySet())) {
      Claim claim = waiting.get(sender);
      if (claim == null) {
        continue;
      }
      if ((!earlierWaits || sender.isLinked()) && fits(sender, claim.bytes)) {
        waiting.remove(sender);
        grant(sender, claim.bytes, now);
        sender.onRoom();
      } else if (sender.patience() > 0 && now - claim.since > sender.patience()) {
        sender.evict(reason);
      } else {
        earlierWaits = true;
      }
    }
  }

  /** A part is kept for linked senders, and the first of each sort fits whatever its size. */
  private boolean fits(Sender sender, int bytes) {
    long limit = budget.limits.buffers() / 5 * (sender.isLinked() ? 3 : 2);
    return budget.held(Holding.LARGE_REQUESTS) + bytes <= limit
        || granted.isEmpty()
        || (sender.isLinked() && granted.keySet().stream().noneMatch(Sender::isLinked));
  }

  private void grant(Sender sender, int bytes, long now) {
    granted.put(sender, new Claim(bytes, now));
    budget.charge(Holding.LARGE_REQUESTS, bytes);
  }
}
