package dev.carpool.session;

import dev.carpool.stats.Counter;

/** Why a client keeps its server connection between transactions. */
@SuppressWarnings("ImmutableEnumChecker")
public enum Pin {
  TEMP_OBJECTS("temporary objects"),
  HELD_CURSOR("a WITH HOLD cursor"),
  ADVISORY_LOCK("a session advisory lock"),
  PREPARED_STATEMENT("a prepared statement that cannot be carried"),
  PRIVILEGED_SETTING("a setting that its role may not set"),
  PROBE_FAILED("state that could not be read"),
  LOADED_LIBRARY("a loaded library"),
  RANDOM_SEED("a random seed"),
  COMPUTED_SETTING("a setting with a computed name"),
  OVERSIZED_STATEMENT("a statement too large to inspect"),
  SESSION_MODE("pool_mode session");

  public final Counter counter =
      Counter.of("pins", "Times that a client was pinned to its server connection.", this);

  private final String description;

  Pin(String description) {
    this.description = description;
  }

  public String description() {
    return description;
  }
}
