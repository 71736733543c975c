package dev.carpool.pooler;

import dev.carpool.admin.console.Console;
import dev.carpool.notify.NotifyDirectory;
import dev.carpool.topology.Backends;
import dev.carpool.transport.Listeners;
import dev.carpool.transport.Siblings;
import io.micrometer.core.instrument.MeterRegistry;

/** What all poolers of a process share. Each part is safe on any event loop. */
public record PoolerServices(
    Listeners listeners,
    Siblings siblings,
    Backends backends,
    Console console,
    MeterRegistry meters,
    LoginMetrics logins,
    NotifyDirectory notifications,
    ClientLimits clientLimits) {
  public PoolerServices(
      Listeners listeners,
      Siblings siblings,
      Backends backends,
      Console console,
      MeterRegistry meters,
      LoginMetrics logins) {
    this(
        listeners,
        siblings,
        backends,
        console,
        meters,
        logins,
        new NotifyDirectory(),
        new ClientLimits());
  }
}
