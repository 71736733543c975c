package dev.carpool.config;

/** What becomes of a client that asks for a name which the configuration does not list. */
public enum Unlisted {
  ALLOW,
  REFUSE
}
