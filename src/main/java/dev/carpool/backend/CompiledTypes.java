package dev.carpool.backend;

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
  private long confirmedAt;
  private boolean outdated;

  /** Records a text that has run, and its layout by facts from this time. */
  public void add(long layout, Analysis text, long since) {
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

  /** Whether a new backend would compile something differently, or that cannot be told. */
  public boolean isOutdated() {
    return outdated;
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
