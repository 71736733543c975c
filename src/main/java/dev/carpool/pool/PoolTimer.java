package dev.carpool.pool;

/** Runs a task later on a pool's thread. Safe on any thread. */
public interface PoolTimer {
  void after(long millis, Runnable task);
}
