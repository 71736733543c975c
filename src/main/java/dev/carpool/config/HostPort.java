package dev.carpool.config;

import io.netty.util.NetUtil;
import java.net.InetAddress;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A host name or IP address, without brackets, and a port. */
public record HostPort(String host, int port) {
  private static final Pattern FORM =
      Pattern.compile("(?:\\[([0-9A-Fa-f:.]+(?:%[\\w.-]+)?)]|(\\w[\\w.-]*))(?::(\\d{1,5}))?");

  /** Reads {@code host}, {@code host:port}, {@code [v6]} or {@code [v6]:port}. */
  static HostPort parse(String text, int defaultPort) {
    Matcher m = FORM.matcher(text);
    if (!m.matches()) {
      throw new IllegalArgumentException("expected HOST:PORT, with an IPv6 address in brackets");
    }
    int port = m.group(3) == null ? defaultPort : Integer.parseInt(m.group(3));
    if (port < 1 || port > 65535) {
      throw new IllegalArgumentException("expected a port from 1 to 65535");
    }
    if (m.group(2) != null && m.group(2).matches("\\d+")) {
      throw new IllegalArgumentException("expected HOST:PORT, but the host is missing");
    }
    return new HostPort(m.group(1) != null ? m.group(1) : m.group(2), port);
  }

  /** Whether a name or an address means this machine, without asking DNS. */
  public static boolean isLoopback(String host) {
    InetAddress address = NetUtil.createInetAddressFromIpAddressString(host);
    return address == null ? host.equalsIgnoreCase("localhost") : address.isLoopbackAddress();
  }

  @Override
  public String toString() {
    return (host.contains(":") ? "[" + host + "]" : host) + ":" + port;
  }
}
