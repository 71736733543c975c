package dev.carpool.pool;

/** What a server connection is for, which says how far it may pass a user's or database's limit. */
public enum Purpose {
  /** It runs what clients send: a pool's connection, or a replication client's. */
  CLIENTS,
  /** Carpool's own, and closed again at once, as a login check is. */
  ERRAND,
  /** Carpool's own, and kept open, as a listening connection is. */
  WATCH
}
