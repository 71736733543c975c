package dev.carpool.backend;

import dev.carpool.session.Session;

/**
 * Who has left some trace on a backend: nobody, one client or several. Belongs to its event loop.
 */
final class Authors {
  private static final long SEVERAL = Long.MIN_VALUE;

  private long id;

  void add(long client) {
    id = id == 0 || id == client ? client : SEVERAL;
  }

  void clear() {
    id = 0;
  }

  boolean isEmpty() {
    return id == 0;
  }

  boolean isOnly(Session client) {
    return id == client.id();
  }

  boolean hasStrangersFor(Session client) {
    return hasOthersThan(client.id());
  }

  boolean hasOthersThan(long client) {
    return id != 0 && id != client;
  }
}
