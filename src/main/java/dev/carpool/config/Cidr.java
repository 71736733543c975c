package dev.carpool.config;

import io.netty.handler.ipfilter.IpFilterRuleType;
import io.netty.handler.ipfilter.IpSubnetFilterRule;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.UnknownHostException;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A block of IPv4 or IPv6 addresses. */
public record Cidr(InetAddress address, int prefixLength) {
  private static final String OCTET = "(?:25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)";
  private static final Pattern FORM =
      Pattern.compile(
          "(?:(" + OCTET + "(?:\\." + OCTET + "){3})|([0-9A-Fa-f:.]+))(?:/(\\d{1,3}))?");
  private static final String EXPECTED = "expected an address block such as 10.0.0.0/8 or fd00::/8";

  /**
   * Reads {@code address/length}, or a bare address as a block of one. Never asks DNS.
   *
   * @throws IllegalArgumentException if the text is neither
   */
  public static Cidr parse(String text) {
    Matcher m = FORM.matcher(text);
    if (!m.matches() || (m.group(1) == null && !text.contains(":"))) {
      throw new IllegalArgumentException(EXPECTED);
    }
    InetAddress address;
    try {
      address = InetAddress.getByName(m.group(1) != null ? m.group(1) : "[" + m.group(2) + "]");
    } catch (UnknownHostException e) {
      throw new IllegalArgumentException(EXPECTED, e);
    }
    int bits = address.getAddress().length * 8;
    int length = m.group(3) == null ? bits : Integer.parseInt(m.group(3));
    if (length > bits) {
      throw new IllegalArgumentException("expected a prefix length from 0 to " + bits);
    }
    return new Cidr(address, length);
  }

  /** Whether the block holds the address. An address of the other family is never held. */
  public boolean contains(InetAddress candidate) {
    return new IpSubnetFilterRule(address, prefixLength, IpFilterRuleType.ACCEPT)
        .matches(new InetSocketAddress(candidate, 0));
  }

  @Override
  public String toString() {
    return address.getHostAddress() + "/" + prefixLength;
  }
}
