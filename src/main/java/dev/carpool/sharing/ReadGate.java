package dev.carpool.sharing;

import dev.carpool.backend.ServerConnection;
import dev.carpool.topology.WalPosition;
import io.vertx.core.Future;
import java.util.function.Supplier;

/**
 * What batches must pass to run on a standby. Every future has a deadline, and completes on the
 * pool's event loop.
 */
public interface ReadGate {
  /** Whether a connection is known to have all commits up to a position. */
  boolean admits(ServerConnection server, WalPosition needed);

  /** Succeeds once a free connection has them. It is free again, or closed, in either case. */
  Future<Void> catchUp(ServerConnection server, WalPosition needed);

  /**
   * Adds a question to the end of an open batch. Once that has ended, the supplier's future says
   * whether its reads may be answered.
   */
  Supplier<Future<Void>> follow(ServerConnection server);

  /** A batch has lost its connection, or has been given up. */
  void failed();
}
