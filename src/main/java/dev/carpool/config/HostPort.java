package dev.carpool.config;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.netty.util.NetUtil;
import java.net.InetAddress;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** A host name, an IP address without brackets or the directory of a Unix socket, and a port. */
public record HostPort(String host, int port) {
  private static final Pattern FORM =
      Pattern.compile("(?:\\[([0-9A-Fa-f:.]+(?:%[\\w.-]+)?)]|(\\w[\\w.-]*))(?::(\\d{1,5}))?");

  /** A directory may have colons of its own, as Cloud SQL's do. */
  private static final Pattern SOCKET = Pattern.compile("(/\\P{Cntrl}*?)/*(?::(\\d+))?");

  private static final int MAX_SOCKET_PATH = 107;

  /** Reads what {@link #parse} does, or {@code /dir} or {@code /dir:port}. */
  static HostPort server(String text) {
    Matcher m = SOCKET.matcher(text);
    if (!m.matches()) {
      return parse(text, 5432);
    }
    HostPort socket = new HostPort(m.group(1), port(m.group(2), 5432));
    if (socket.socketFile().getBytes(UTF_8).length > MAX_SOCKET_PATH) {
      throw new IllegalArgumentException(
          "expected a socket whose path has at most " + MAX_SOCKET_PATH + " bytes");
    }
    return socket;
  }

  /** Reads {@code host}, {@code host:port}, {@code [v6]} or {@code [v6]:port}. */
  static HostPort parse(String text, int defaultPort) {
    Matcher m = FORM.matcher(text);
    if (!m.matches()) {
      throw new IllegalArgumentException("expected HOST:PORT, with an IPv6 address in brackets");
    }
    int port = port(m.group(3), defaultPort);
    if (m.group(2) != null && m.group(2).matches("\\d+")) {
      throw new IllegalArgumentException("expected HOST:PORT, but the host is missing");
    }
    return new HostPort(m.group(1) != null ? m.group(1) : m.group(2), port);
  }

  private static int port(@Nullable String digits, int defaultPort) {
    int port = digits == null ? defaultPort : digits.length() > 5 ? 0 : Integer.parseInt(digits);
    if (port < 1 || port > 65535) {
      throw new IllegalArgumentException("expected a port from 1 to 65535");
    }
    return port;
  }

  public boolean isSocket() {
    return host.startsWith("/");
  }

  /** The socket that PostgreSQL makes for this port in this directory. */
  public String socketFile() {
    return host + "/.s.PGSQL." + port;
  }

  /** Whether a name or an address means this machine, without asking DNS. */
  public static boolean isLoopback(String host) {
    InetAddress address = NetUtil.createInetAddressFromIpAddressString(host);
    return address == null ? host.equalsIgnoreCase("localhost") : address.isLoopbackAddress();
  }

  @Override
  public String toString() {
    return (host.contains(":") && !isSocket() ? "[" + host + "]" : host) + ":" + port;
  }
}
