package dev.carpool.pool;

/**
 * A limit on server connections.
 *
 * @param setting its key, such as {@code max_pool_size} or {@code max_server_connections}
 * @param value the number in force, with {@code auto} resolved
 */
public record Limit(String setting, int value) {
  /** Says that it keeps someone waiting. */
  public String reached() {
    return "all are in use (%s is %d)".formatted(setting, value);
  }
}
