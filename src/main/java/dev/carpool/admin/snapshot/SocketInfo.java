package dev.carpool.admin.snapshot;

import io.netty.util.NetUtil;
import java.net.InetSocketAddress;
import java.time.Instant;
import org.jspecify.annotations.Nullable;

/**
 * A connection's socket.
 *
 * @param id unique in the process
 * @param remote null for a Unix socket, as is {@code local}
 * @param tls the protocol and cipher, or empty
 */
public record SocketInfo(
    long id,
    @Nullable InetSocketAddress remote,
    @Nullable InetSocketAddress local,
    String tls,
    Instant connected) {

  /** The IP address, or {@code unix}. */
  public static String host(@Nullable InetSocketAddress address) {
    return address == null ? "unix" : NetUtil.toAddressString(address.getAddress());
  }

  /** The port, or 0. */
  public static int port(@Nullable InetSocketAddress address) {
    return address == null ? 0 : address.getPort();
  }

  /** The other end's address and port. */
  public String peer() {
    return remote == null ? "unix" : NetUtil.toSocketAddressString(host(remote), remote.getPort());
  }
}
