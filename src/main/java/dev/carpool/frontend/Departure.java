package dev.carpool.frontend;

import dev.carpool.relay.RequestReader;
import dev.carpool.transport.Loop;
import io.netty.channel.Channel;

/**
 * Decides how long a client that has gone keeps its server connection. What may commit runs to its
 * end, as on a direct connection, and anything else is cancelled. Belongs to the client's event
 * loop.
 */
final class Departure {
  /**
   * How long the statement of a client that has gone may run on, to finish and save its backend.
   */
  private static final int GRACE_MILLIS = 500;

  /** The client's state machine. */
  interface Client {
    ClientState state();

    /** Nothing that it sent is worth waiting for any more. */
    void onLeft();
  }

  private final Client client;
  private final Loop loop;
  private final Channel channel;
  private final RequestReader requests;
  private final ServerLease lease;
  private boolean inGrace;

  Departure(Client client, Loop loop, Channel channel, RequestReader requests, ServerLease lease) {
    this.client = client;
    this.loop = loop;
    this.channel = channel;
    this.requests = requests;
    this.lease = lease;
  }

  /** The client has been lent a connection, perhaps for what it sent before it went. */
  void linked() {
    if (!channel.isActive()) {
      startGrace();
    }
  }

  /** The client has said goodbye or gone. An open batch or transaction will never be finished. */
  void leaveOnceAnswered() {
    if (!lease.isFinishing()) {
      client.onLeft();
    } else if (!channel.isActive() && !inGrace) {
      startGrace();
    }
  }

  private void startGrace() {
    inGrace = true;
    loop.after(GRACE_MILLIS, this::endGrace);
  }

  private void endGrace() {
    if (isLinked() && requests.hasMore()) {
      startGrace();
    } else if (isLinked()) {
      lease
          .isDispensable()
          .onSuccess(
              dispensable -> {
                if (dispensable && isLinked()) {
                  client.onLeft();
                }
              });
    }
  }

  private boolean isLinked() {
    return client.state() == ClientState.LINKED;
  }
}
