package dev.carpool.backend;

import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * The types that routines' variables got when one backend compiled them, which DDL does not change.
 * Each {@code layout} of a reach is kept with a text that has it, so that it can be looked up
 * again. Belongs to the connection's event loop.
 */
public final class CompiledTypes {
  private static final int MAX_LAYOUTS = 256;

  private final Map<Long, Analysis> layouts = new LinkedHashMap<>(0);

  /** The one client that has run them all, or zero. */
  private long owner;

  private long confirmedAt;
  private boolean outdated;

  /** Records a text that has run, and its layout by facts from this time. */
  public void add(long layout, Analysis text, long since, Session client) {
    owner = layouts.isEmpty() || owner == client.id() ? client.id() : 0;
    confirmedAt = layouts.isEmpty() ? since : confirmedAt;
    if (layouts.size() < MAX_LAYOUTS) {
      layouts.putIfAbsent(layout, text);
    } else {
      outdated |= !layouts.containsKey(layout);
    }
  }

  public boolean isEmpty() {
    return layouts.isEmpty();
  }

  /** Whether a backend of the client's own might have compiled something differently. */
  boolean isOutdatedFor(Session client) {
    return outdated && owner != client.id();
  }

  public boolean isConfirmedSince(long time) {
    return layouts.isEmpty() || confirmedAt - time >= 0;
  }

  public List<Analysis> texts() {
    return List.copyOf(layouts.values());
  }

  /** Compares the layouts that the {@link #texts} have by facts from this time. */
  public void confirm(List<Long> present, long since) {
    outdated |= !present.equals(List.copyOf(layouts.keySet()));
    confirmedAt = since;
  }
}
