package dev.carpool.admin.snapshot;

/** What a server connection is doing. */
public enum ServerStatus {
  /** Connecting or logging in. */
  OPENING,
  /** Free. */
  IDLE,
  /** Lent to one client. */
  ACTIVE,
  /** Running the reads of several clients. */
  SHARED,
  /** Being probed, scrubbed or closed by Carpool. */
  CLEANING
}
