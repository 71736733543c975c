package dev.carpool.transport;

import com.sun.management.UnixOperatingSystemMXBean;
import io.netty.channel.Channel;
import io.netty.channel.unix.UnixChannel;
import java.lang.management.ManagementFactory;
import java.lang.management.OperatingSystemMXBean;

/** Keeps clients from taking the file descriptors that server connections need. Any thread. */
public final class Descriptors {
  private static final int MAX_HEADROOM = 1024;
  private static final OperatingSystemMXBean SYSTEM = ManagementFactory.getOperatingSystemMXBean();

  private Descriptors() {}

  /**
   * Whether a new channel is into the last eighth of the open-file limit. The kernel hands out the
   * lowest free number, so nothing needs counting. NIO hides the number, so there the answer is no.
   */
  public static boolean areScarce(Channel channel) {
    if (channel instanceof UnixChannel unix && SYSTEM instanceof UnixOperatingSystemMXBean os) {
      long limit = os.getMaxFileDescriptorCount();
      return unix.fd().intValue() >= limit - Math.min(MAX_HEADROOM, limit / 8);
    }
    return false;
  }
}
