package dev.carpool.session;

import java.lang.ref.WeakReference;
import java.util.Map;
import java.util.WeakHashMap;

/**
 * Makes equal values one object, so that the query path can compare identities. An entry lasts as
 * long as someone uses it. Belongs to one event loop.
 */
public final class Interner<T> {
  private final Map<T, WeakReference<T>> known = new WeakHashMap<>(2);

  public T intern(T value) {
    WeakReference<T> reference = known.get(value);
    T existing = reference == null ? null : reference.get();
    if (existing != null) {
      return existing;
    }
    known.put(value, new WeakReference<>(value));
    return value;
  }
}
