package dev.carpool.tracking;

import dev.carpool.backend.ServerConnection;
import dev.carpool.notify.ListenConnection;
import dev.carpool.notify.Subscription;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.session.Session;
import dev.carpool.sql.Effects;
import io.vertx.core.Future;
import java.util.Set;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Moves the channels that a transaction left on its server connection to the pool's listening
 * connection, and keeps the client's subscription there. Belongs to the client's event loop.
 */
final class ChannelCapture {
  /** The effects with which a statement may read or change its session's channels. */
  static final int MAY_LISTEN = Effects.LISTEN | Effects.OPAQUE | Effects.UNKNOWN;

  private final Session session;
  private final Supplier<Subscription> subscriber;
  private @Nullable Subscription subscription;

  ChannelCapture(Session session, Supplier<Subscription> subscriber) {
    this.session = session;
    this.subscriber = subscriber;
    this.subscription = session.channels.isEmpty() ? null : subscriber.get();
  }

  @Nullable Subscription subscription() {
    return subscription;
  }

  boolean listens() {
    return subscription != null;
  }

  /**
   * Hands over the channels that a probe found, null if it did not ask, and waits for the
   * notifications that the transaction may have sent.
   */
  Future<Void> handOver(
      ServerConnection server, @Nullable Set<String> channels, TransactionEffects.Summary left) {
    if (subscription == null && (channels == null || channels.isEmpty())) {
      return Future.succeededFuture();
    }
    Subscription current = subscription == null ? subscriber.get() : subscription;
    ListenConnection shared = current.listenConnection();
    Future<Void> moved = Future.succeededFuture();
    if (channels != null && server.state.hasChannelsOf(session)) {
      subscription = channels.isEmpty() ? null : current;
      moved =
          shared
              .takeOver(current, channels, server)
              .onSuccess(done -> server.state.channelsAreOf(session));
    } else if (channels != null
        && (left.has(Effects.LISTEN | Effects.OPAQUE) || !channels.isEmpty())) {
      return Future.failedFuture(
          PgError.fatal(
              SqlState.FEATURE_NOT_SUPPORTED,
              "terminating connection because DDL has just made its statement use its channels"));
    }
    return left.has(Effects.NOTIFY | Effects.OPAQUE)
        ? moved.compose(done -> shared.catchUp())
        : moved;
  }
}
