package dev.carpool.notify;

import dev.carpool.topology.DatabaseSite;
import io.vertx.core.Future;

/** The listening connections of all poolers, as one pooler reaches them. */
public interface Audience {
  NotifyDirectory directory();

  /** The number of the pooler that this belongs to. */
  int pooler();

  /** Has a pooler run {@link Notifiers#catchUp}. The future completes on the caller's loop. */
  Future<?> catchUp(int pooler, DatabaseSite site);
}
