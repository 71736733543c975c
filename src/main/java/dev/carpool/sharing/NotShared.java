package dev.carpool.sharing;

import dev.carpool.stats.Counter;

/** Why a request was not sent in a shared batch. */
@SuppressWarnings("ImmutableEnumChecker")
public enum NotShared {
  ALONE,
  NOT_A_READ,
  PROTOCOL,
  SESSION,
  CATALOG,
  NO_STANDING,
  REPEAT_BUDGET,
  DISABLED;

  public final Counter counter =
      Counter.of("not_shared", "Transactions that took a server connection of their own.", this);
}
