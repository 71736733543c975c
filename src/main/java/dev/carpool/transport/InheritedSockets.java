package dev.carpool.transport;

import io.netty.channel.ServerChannel;
import io.netty.channel.epoll.EpollServerDomainSocketChannel;
import io.netty.channel.epoll.EpollServerSocketChannel;
import io.netty.channel.unix.FileDescriptor;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/**
 * Listening sockets that another process has passed to this one, by the addresses that they were
 * configured with. Used by one thread at a time, during start-up.
 */
final class InheritedSockets implements AutoCloseable {
  private final List<String> addresses = new ArrayList<>();
  private final List<FileDescriptor> descriptors = new ArrayList<>();
  private boolean used;

  void add(String address, FileDescriptor descriptor) {
    addresses.add(address);
    descriptors.add(descriptor);
  }

  boolean has(String address) {
    return addresses.contains(address);
  }

  /** Whether any has been taken. */
  boolean isUsed() {
    return used;
  }

  /** A channel that is listening already, and is the caller's to close. */
  ServerChannel take(String address, boolean unix) {
    int index = addresses.indexOf(address);
    addresses.remove(index);
    int descriptor = descriptors.remove(index).intValue();
    used = true;
    return unix
        ? new EpollServerDomainSocketChannel(descriptor)
        : new EpollServerSocketChannel(descriptor);
  }

  /** Closes those that no listener has taken. */
  @Override
  public void close() throws IOException {
    addresses.clear();
    for (FileDescriptor descriptor : descriptors) {
      descriptor.close();
    }
  }
}
