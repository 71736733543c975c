package dev.carpool.connect;

import dev.carpool.backend.LoginResult;
import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.ServerReader;
import dev.carpool.config.HostPort;
import io.netty.channel.Channel;
import java.net.SocketAddress;
import org.jspecify.annotations.Nullable;

/**
 * Any open connection to a host, pooled or not. Belongs to its pool's event loop.
 *
 * @param began when the login began
 * @param since when it ended
 * @param probe it only watches the host
 */
record HostConnection(
    Channel channel, HostPort host, SocketAddress address, long began, long since, boolean probe) {

  static HostConnection of(LoginResult session, long began, long since, boolean probe) {
    Channel channel = session.channel();
    return new HostConnection(
        channel, session.address(), channel.remoteAddress(), began, since, probe);
  }

  /** Null for a replication connection, whose bytes Carpool does not read. */
  @Nullable ServerConnection server() {
    return ServerReader.serverOf(channel);
  }
}
