package dev.carpool.e2e.faults;

import dev.carpool.fixture.Postgres;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** A loopback proxy that can be made to swallow everything, a close too. Safe on any thread. */
final class Cable implements AutoCloseable {
  private final ServerSocket listener;
  private final ExecutorService threads = Executors.newCachedThreadPool();
  private final Queue<Socket> sockets = new ConcurrentLinkedQueue<>();
  private volatile boolean cut;

  Cable(Postgres server) throws IOException {
    listener = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
    threads.execute(() -> accept(server));
  }

  String address() {
    return "127.0.0.1:" + listener.getLocalPort();
  }

  void cut() {
    cut = true;
  }

  @Override
  public void close() throws IOException {
    listener.close();
    threads.shutdown();
    for (Socket socket : sockets) {
      socket.close();
    }
  }

  private void accept(Postgres server) {
    try {
      while (true) {
        Socket near = listener.accept();
        sockets.add(near);
        Socket far = new Socket(server.host(), server.port());
        sockets.add(far);
        threads.execute(() -> copy(near, far));
        threads.execute(() -> copy(far, near));
      }
    } catch (IOException e) {
      if (!listener.isClosed()) {
        throw new UncheckedIOException(e);
      }
    }
  }

  private void copy(Socket from, Socket to) {
    byte[] buffer = new byte[16_384];
    try {
      to.setTcpNoDelay(true);
      for (int length; (length = from.getInputStream().read(buffer)) > 0 && !cut; ) {
        to.getOutputStream().write(buffer, 0, length);
      }
      if (!cut) {
        to.shutdownOutput();
      }
    } catch (IOException expected) {
      // One side has been closed.
    }
  }
}
