package dev.carpool.pool;

import java.util.AbstractCollection;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.ToLongFunction;
import org.jspecify.annotations.Nullable;

/**
 * A queue that is fair to tenants. The turn goes to the waiting tenant that holds the fewest
 * connections, tenants that hold as many take turns, and each one's items keep their order. A turn
 * takes constant time, and with one tenant allocates nothing. Belongs to one event loop.
 */
public final class FairQueue<T> extends AbstractCollection<T> {
  private static final int MAX_SPARE = 256;

  private final ToLongFunction<Ticket> ticketSince;
  private final ToLongFunction<Tenant> tenantSince;
  private final Link<Ticket> arrivals = new Link<>(null);

  /** The waiting tenants by how many connections they hold, each list in the order of turns. */
  private final List<Link<Tenant>> ranks = new ArrayList<>(0);

  private final BitSet occupied = new BitSet();

  /** Those that wait or hold a connection, and {@link #recent}. */
  private final Map<Long, Tenant> tenants = new HashMap<>(2);

  private final ArrayDeque<Ticket> spare = new ArrayDeque<>(0);
  private @Nullable Tenant recent;
  private int size;
  private int waitingTenants;

  /** {@code since} says when an item began to wait. */
  public FairQueue(ToLongFunction<T> since) {
    ticketSince = ticket -> since.applyAsLong(ticket.item());
    tenantSince = tenant -> since.applyAsLong(tenant.line.next.value().item());
  }

  /** What one tenant has and wants. */
  final class Tenant {
    /** For its owner to count in, until the tenant's next turn. */
    int passedOver;

    private final long key;
    private final Link<Ticket> line = new Link<>(null);
    private final Link<Tenant> turn = new Link<>(this);
    private int held;

    private Tenant(long key) {
      this.key = key;
    }

    /** Counts a connection as lent to it (1) or no longer (-1). */
    void holds(int change) {
      leaveRank();
      held += change;
      settle();
    }

    private boolean isWaiting() {
      return !line.isAlone();
    }

    private void leaveRank() {
      if (!turn.isAlone()) {
        turn.leave();
        occupied.set(held, !ranks.get(held).isAlone());
      }
    }

    /** Goes behind its equals if it waits and has no place, and is forgotten if it has nothing. */
    private void settle() {
      if (isWaiting() && turn.isAlone()) {
        turn.joinBefore(rank());
      } else if (!isWaiting() && held == 0 && this != recent) {
        tenants.remove(key);
      }
    }

    private Link<Tenant> rank() {
      while (ranks.size() <= held) {
        ranks.add(new Link<>(null));
      }
      occupied.set(held);
      return ranks.get(held);
    }
  }

  /** An item's place among all, and among its tenant's. It is used again for later items. */
  private final class Ticket {
    final Link<Ticket> arrival = new Link<>(this);
    final Link<Ticket> inLine = new Link<>(this);
    @Nullable T item;
    @Nullable Tenant tenant;

    T item() {
      return Objects.requireNonNull(item);
    }
  }

  /** Adds an item for the tenant that this number stands for. */
  public void add(T item, long key) {
    Tenant tenant = tenant(key);
    Ticket ticket = issue(item, tenant);
    ticket.arrival.joinBefore(arrivals);
    ticket.inLine.joinBefore(tenant.line);
    tenant.settle();
  }

  /** Puts an item that has had a turn ahead of those who came later. */
  public void addAgain(T item, long key) {
    Tenant tenant = tenant(key);
    Ticket ticket = issue(item, tenant);
    long time = ticketSince.applyAsLong(ticket);
    if (!tenant.isWaiting()) {
      tenant.turn.joinBefore(tenant.rank().firstFrom(time, tenantSince));
    }
    ticket.arrival.joinBefore(arrivals.firstFrom(time, ticketSince));
    ticket.inLine.joinBefore(tenant.line.firstFrom(time, ticketSince));
  }

  /** The item whose turn it is. */
  public T next() {
    return nextTicket().item();
  }

  /** Removes the item whose turn it is. Its tenant goes behind its equals if the turn ends. */
  public T removeNext(boolean endsTurn) {
    Ticket ticket = nextTicket();
    Objects.requireNonNull(ticket.tenant).passedOver = 0;
    return take(ticket, endsTurn);
  }

  /** The item that has waited longest. */
  public T oldest() {
    return arrivals.next.value().item();
  }

  @Override
  public boolean remove(@Nullable Object item) {
    for (Link<Ticket> link = arrivals.next; link != arrivals; link = link.next) {
      if (link.value().item == item) {
        take(link.value(), false);
        return true;
      }
    }
    return false;
  }

  public boolean hasSeveralTenants() {
    return waitingTenants > 1;
  }

  int waitingTenants() {
    return waitingTenants;
  }

  /**
   * Gives the next turn to the oldest item if its tenant holds nothing, and says whether it did.
   */
  boolean favorOldest() {
    Tenant tenant = Objects.requireNonNull(arrivals.next.value().tenant);
    if (tenant.held == 0) {
      tenant.leaveRank();
      tenant.turn.joinBefore(tenant.rank().next);
    }
    return tenant.held == 0;
  }

  /** Roughly the item that has so many turns ahead of it: each tenant's first, then the rest. */
  T inTurn(int ahead) {
    int left = ahead;
    for (Link<Tenant> rank : ranks) {
      for (Link<Tenant> turn = rank.next; turn != rank; turn = turn.next) {
        if (left-- == 0) {
          return turn.value().line.next.value().item();
        }
      }
    }
    for (Link<Ticket> link = arrivals.next; ; link = link.next) {
      Ticket ticket = link.value();
      if (Objects.requireNonNull(ticket.tenant).line.next != ticket.inLine && left-- == 0) {
        return ticket.item();
      }
    }
  }

  /** The one that this number stands for. */
  Tenant tenant(long key) {
    Tenant before = recent;
    if (before != null && before.key == key) {
      return before;
    }
    recent = tenants.computeIfAbsent(key, Tenant::new);
    if (before != null) {
      before.settle();
    }
    return recent;
  }

  /** The waiting tenants that hold a connection. */
  List<Tenant> waitingHolders() {
    List<Tenant> found = new ArrayList<>();
    for (int held = occupied.nextSetBit(1); held > 0; held = occupied.nextSetBit(held + 1)) {
      Link<Tenant> rank = ranks.get(held);
      for (Link<Tenant> turn = rank.next; turn != rank; turn = turn.next) {
        found.add(turn.value());
      }
    }
    return found;
  }

  @Override
  public int size() {
    return size;
  }

  /** In order of arrival. The queue must not change meanwhile. */
  @Override
  public Iterator<T> iterator() {
    return new Iterator<>() {
      private Link<Ticket> at = arrivals;

      @Override
      public boolean hasNext() {
        return at.next != arrivals;
      }

      @Override
      public T next() {
        at = at.next;
        return at.value().item();
      }
    };
  }

  private Ticket nextTicket() {
    return ranks.get(occupied.nextSetBit(0)).next.value().line.next.value();
  }

  private Ticket issue(T item, Tenant tenant) {
    Ticket ticket = spare.isEmpty() ? new Ticket() : spare.pop();
    ticket.item = item;
    ticket.tenant = tenant;
    size++;
    waitingTenants += tenant.isWaiting() ? 0 : 1;
    return ticket;
  }

  private T take(Ticket ticket, boolean endsTurn) {
    T item = ticket.item();
    Tenant tenant = Objects.requireNonNull(ticket.tenant);
    ticket.arrival.leave();
    ticket.inLine.leave();
    ticket.item = null;
    ticket.tenant = null;
    if (spare.size() < MAX_SPARE) {
      spare.push(ticket);
    }
    size--;
    waitingTenants -= tenant.isWaiting() ? 0 : 1;
    if (!tenant.isWaiting() || (endsTurn && hasSeveralTenants())) {
      tenant.leaveRank();
      tenant.settle();
    }
    return item;
  }
}
