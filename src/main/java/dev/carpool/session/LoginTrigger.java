package dev.carpool.session;

import java.util.Map;

/**
 * What a database's login event triggers leave in a new session.
 *
 * @param settings the values that they give every session, which RESET takes away
 * @param needsOwnBackend they leave something that cannot be copied, so each client must have a
 *     backend that has served nobody else
 */
public record LoginTrigger(Map<String, String> settings, boolean needsOwnBackend) {
  public static final LoginTrigger NONE = new LoginTrigger(Map.of(), false);
}
