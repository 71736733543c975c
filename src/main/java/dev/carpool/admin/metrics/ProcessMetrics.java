package dev.carpool.admin.metrics;

import com.sun.management.UnixOperatingSystemMXBean;
import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import java.io.File;
import java.lang.management.ManagementFactory;

/** The CPU time and open files of the process. Any thread. */
final class ProcessMetrics {
  private static final File DESCRIPTORS = new File("/proc/self/fd");

  private ProcessMetrics() {}

  static void register(MeterRegistry registry) {
    if (!(ManagementFactory.getOperatingSystemMXBean() instanceof UnixOperatingSystemMXBean os)) {
      return;
    }
    FunctionCounter.builder("process.cpu", os, bean -> bean.getProcessCpuTime() / 1e9)
        .baseUnit("seconds")
        .description("CPU time used.")
        .register(registry);
    Gauge.builder("process.files.open", () -> openFiles(os))
        .baseUnit("files")
        .description("Open file descriptors.")
        .register(registry);
    Gauge.builder("process.files.max", os::getMaxFileDescriptorCount)
        .baseUnit("files")
        .description("The limit on open file descriptors.")
        .register(registry);
  }

  /** The JDK lists them all. Since Linux 6.2, their number is the directory's size. */
  private static long openFiles(UnixOperatingSystemMXBean os) {
    long size = DESCRIPTORS.length();
    return size > 0 ? size : os.getOpenFileDescriptorCount();
  }
}
