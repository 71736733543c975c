package dev.carpool.backend;

import dev.carpool.protocol.OwnReply;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.stats.ServerCloseReason;
import org.jspecify.annotations.Nullable;

/**
 * The COMMIT or ROLLBACK of a transaction that only read, whose client has had its answer. The
 * connection may be lent at once. Its next holder's first batch takes this along, and otherwise it
 * gets a Sync of its own at the end of the turn. Used once, on the connection's event loop.
 */
public final class EarlyEnd implements OwnReply {
  private final ServerConnection server;
  private final Runnable onDone;
  private long position;
  private boolean synced;
  private boolean done;

  EarlyEnd(ServerConnection server, Runnable onDone) {
    this.server = server;
    this.onDone = onDone;
  }

  public boolean isOn(ServerConnection connection) {
    return server == connection;
  }

  /** Whether the server has answered, or is being closed. */
  public boolean isDone() {
    return done;
  }

  void send(String command, boolean flush) {
    server.statements.runKept(command, false, this, this);
    if (flush) {
      server.askForReplies();
    }
    position = server.out.position();
  }

  /** Whether nothing has been sent behind it. */
  boolean isLast() {
    return server.out.position() == position;
  }

  /** Whether what is sent behind it runs even if it fails. */
  boolean isSynced() {
    return synced;
  }

  void syncIfLast() {
    if (!synced && isLast() && server.isOpen() && server.holder() == null) {
      synced = true;
      done = false;
      server.sync(this, server);
      position = server.out.position();
    }
  }

  /** The subject is this for the Execute, and the connection for the Sync. */
  @Override
  public void ended(Outcome outcome, @Nullable Object subject) {
    if (subject == (synced ? server : this)) {
      done = true;
      if (synced && server.status() != ServerMessage.NO_TRANSACTION) {
        server.fail(ServerConnection.lost(), true, ServerCloseReason.UNCLEAN);
      }
      onDone.run();
    }
  }
}
