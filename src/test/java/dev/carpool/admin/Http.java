package dev.carpool.admin;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.Socket;
import java.util.List;
import java.util.stream.Stream;

/** A bare HTTP client for loopback, which unlike the JDK's may send any Host header. */
public record Http(int status, String headers, String body) {
  /** Sends a GET with further header lines. */
  public static Http get(int port, String path, String... headers) {
    return send(port, "GET " + path, "127.0.0.1:" + port, headers);
  }

  static Http send(int port, String request, String host, String... headers) {
    var text =
        new StringBuilder(request + " HTTP/1.1\r\nConnection: close\r\nHost: " + host + "\r\n");
    Stream.of(headers).forEach(header -> text.append(header).append("\r\n"));
    try (var socket = new Socket(InetAddress.getLoopbackAddress(), port)) {
      socket.setSoTimeout(30_000);
      socket.getOutputStream().write((text + "\r\n").getBytes(UTF_8));
      String[] reply =
          new String(socket.getInputStream().readAllBytes(), UTF_8).split("\r\n\r\n", 2);
      return new Http(Integer.parseInt(reply[0].substring(9, 12)), reply[0], reply[1]);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Sums the samples of a metric whose labels contain all the given texts; it must have one. */
  public double sum(String metric, String... labels) {
    return body.lines()
        .filter(line -> line.startsWith(metric + "{") || line.startsWith(metric + " "))
        .filter(line -> Stream.of(labels).allMatch(line::contains))
        .map(line -> Double.parseDouble(line.substring(line.lastIndexOf(' ') + 1)))
        .reduce(Double::sum)
        .orElseThrow(() -> new AssertionError("no " + metric + " with " + List.of(labels)));
  }
}
