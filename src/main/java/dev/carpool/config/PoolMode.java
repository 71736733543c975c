package dev.carpool.config;

/** How long a client keeps a server connection. */
public enum PoolMode {
  TRANSACTION,
  SESSION,
  /** As TRANSACTION, but no request may leave a transaction block open. */
  STATEMENT
}
