package dev.carpool.transport;

import io.netty.channel.Channel;
import io.netty.channel.epoll.EpollDomainSocketChannel;
import io.netty.channel.socket.nio.NioChannelOption;
import io.netty.channel.uring.IoUringDomainSocketChannel;
import java.io.IOException;
import java.nio.file.FileSystems;
import java.nio.file.attribute.UserPrincipal;
import java.nio.file.attribute.UserPrincipalNotFoundException;
import jdk.net.ExtendedSocketOptions;

/** Asks the kernel which user is at the other end of a Unix socket. */
public final class SocketOwner {
  private SocketOwner() {}

  /** Whether it is the operating system's user of this name. Blocks, as a directory may. */
  public static boolean is(Channel channel, String name) throws IOException {
    try {
      // The JDK takes a number for a user ID.
      return !name.matches("[+-]?\\p{Nd}+") && user(name).equals(of(channel));
    } catch (UserPrincipalNotFoundException e) {
      return false;
    }
  }

  private static UserPrincipal of(Channel channel) throws IOException {
    if (channel instanceof EpollDomainSocketChannel epoll) {
      return user(Integer.toString(epoll.peerCredentials().uid()));
    }
    if (channel instanceof IoUringDomainSocketChannel uring) {
      return user(Integer.toString(uring.peerCredentials().uid()));
    }
    return channel
        .config()
        .getOption(NioChannelOption.of(ExtendedSocketOptions.SO_PEERCRED))
        .user();
  }

  private static UserPrincipal user(String name) throws IOException {
    return FileSystems.getDefault().getUserPrincipalLookupService().lookupPrincipalByName(name);
  }
}
