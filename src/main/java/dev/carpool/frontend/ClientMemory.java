package dev.carpool.frontend;

import dev.carpool.memory.Holding;
import dev.carpool.memory.MemoryBudget;
import dev.carpool.memory.Reservations;
import dev.carpool.protocol.Inbox;
import dev.carpool.protocol.PgError;
import dev.carpool.relay.RequestReader;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Session;
import dev.carpool.transport.Outbox;
import dev.carpool.transport.ReadSizes;
import io.netty.channel.Channel;
import io.netty.handler.ssl.SslHandler;

/**
 * One client's entry in the memory budget, which decides whether the client is read. Belongs to the
 * client's event loop.
 */
final class ClientMemory implements Reservations.Sender {
  /** An idle client's objects and socket, by a heap histogram of 5,000 on Java 25. */
  private static final int BASE_BYTES = 4400;

  /** What TLS adds: 2,100 bytes of heap with BoringSSL, and a part of its native memory. */
  private static final int TLS_BYTES = 5000;

  /** The client, as its entry sees it. */
  interface Client {
    /** Gives up all that it holds. */
    void onEvicted(PgError reason);

    /** It may be read again. */
    void onRoom();
  }

  private final Client client;
  private final PoolGroup group;
  private final MemoryBudget budget;
  private final Session session;
  private final ServerLease lease;
  private final Channel channel;
  private final RequestReader requests;
  private final Outbox out;
  private final int base;
  private long chargedState;
  private int chargedBuffer;

  /** The room that it has asked for, and whether it has it. */
  private int claimed;

  private boolean granted;
  private int lastAvailable;

  ClientMemory(
      Client client,
      PoolGroup group,
      Session session,
      ServerLease lease,
      Channel channel,
      RequestReader requests,
      Outbox out) {
    this.client = client;
    this.group = group;
    this.budget = group.loop.memory;
    this.session = session;
    this.lease = lease;
    this.channel = channel;
    this.requests = requests;
    this.out = out;
    base = BASE_BYTES + (channel.pipeline().get(SslHandler.class) == null ? 0 : TLS_BYTES);
    budget.add(this);
    ReadSizes.limit(channel, budget::share);
  }

  /** Charges for what the client holds now, and reads on only if there is room. */
  void update() {
    Inbox inbox = requests.inbox;
    inbox.tidy();
    int available = inbox.available();
    if (claimed > 0 && (available < lastAvailable || requests.needed() > claimed)) {
      release();
    }
    lastAvailable = available;
    boolean read = available < budget.share() || (isReceiving() && hasRoom());
    if (!granted
        && budget.isShortOfBuffers()
        && inbox.capacity() > 2 * (available + inbox.keptBytes()) + budget.share()) {
      inbox.resize(channel.alloc(), 0);
    }
    charge(
        base + session.ownBytes() + lease.bytes(),
        Math.max(0, inbox.capacity() - (granted ? claimed : 0)));
    if (channel.config().isAutoRead() != read) {
      channel.config().setAutoRead(read);
    }
    if (budget.isExceeded(Holding.Kind.STATE)) {
      group.loop.reviewMemory();
    }
    // A socket that its peer has closed is read to its end, wanted or not.
    if (chargedBuffer > MemoryBudget.READ_BYTES
        && !granted
        && budget.isExceeded(Holding.Kind.BUFFER)) {
      evict(budget.limits.exceeded(Holding.Kind.BUFFER).asFatal());
    }
  }

  void close() {
    release();
    charge(0, 0);
    budget.remove(this);
    session.close();
  }

  @Override
  public long bytes(Holding.Kind kind) {
    return kind == Holding.Kind.BUFFER
        ? chargedBuffer + out.backlog()
        : chargedState + session.statementBytes() + lease.unreadBytes();
  }

  @Override
  public void evict(PgError reason) {
    client.onEvicted(reason);
  }

  @Override
  public boolean isLinked() {
    return lease.server() != null;
  }

  @Override
  public boolean isReceiving() {
    return requests.inbox.available() < requests.needed();
  }

  @Override
  public long patience() {
    return group.config().queryWaitTimeout().toNanos();
  }

  @Override
  public void onRoom() {
    takeRoom();
    client.onRoom();
  }

  private boolean hasRoom() {
    if (claimed == 0) {
      claimed = requests.needed();
      if (group.loop.reservations.claim(this, claimed, group.loop.now())) {
        takeRoom();
      }
    }
    return granted;
  }

  /** Sizes the inbox for the message, and for what follows it in the last read. */
  private void takeRoom() {
    granted = true;
    requests.inbox.resize(channel.alloc(), claimed + budget.share());
  }

  private void release() {
    if (claimed > 0 && group.loop.reservations.release(this)) {
      group.loop.reviewMemory();
    }
    claimed = 0;
    granted = false;
  }

  private void charge(long state, int buffer) {
    budget.charge(Holding.CLIENTS, state - chargedState);
    budget.charge(Holding.REQUESTS, buffer - chargedBuffer);
    chargedState = state;
    chargedBuffer = buffer;
  }
}
