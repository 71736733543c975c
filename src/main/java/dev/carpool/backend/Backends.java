package dev.carpool.backend;

import dev.carpool.config.BackendConfig;
import dev.carpool.config.HostPort;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;

/** What all poolers know in common about each backend. Safe on any thread. */
public final class Backends {
  private final Map<List<HostPort>, AtomicLong> changes = new ConcurrentHashMap<>();

  /** Rises whenever the backend's catalog or roles may have changed. */
  public AtomicLong changes(BackendConfig backend) {
    return changes.computeIfAbsent(backend.hosts(), hosts -> new AtomicLong());
  }
}
