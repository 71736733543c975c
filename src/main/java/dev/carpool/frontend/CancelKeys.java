package dev.carpool.frontend;

import dev.carpool.session.LoginIds;
import io.vertx.core.Future;
import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.security.SecureRandom;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Supplier;

/**
 * The BackendKeyData of one pooler's clients. A process ID is random, but it names the pooler, so
 * that a cancel can be routed from any other. Belongs to the pooler's event loop.
 */
public final class CancelKeys {
  private static final SecureRandom RANDOM = new SecureRandom();

  @SuppressWarnings("ArrayRecordComponent")
  private record Entry(Supplier<Future<?>> cancel, byte[] key) {}

  private final int pooler;
  private final int poolers;
  private final Map<Integer, Entry> byPid = new HashMap<>();

  public CancelKeys(int pooler, int poolers) {
    this.pooler = pooler;
    this.poolers = poolers;
  }

  /** The pooler that would have issued a key. */
  public static int owner(byte[] key, int poolers) {
    return LoginIds.pooler(pid(key), poolers);
  }

  /** Protocol 3.2 has room for a longer secret. */
  byte[] newKey(int minorVersion) {
    byte[] key = new byte[minorVersion >= 2 ? 36 : 8];
    int pid;
    do {
      RANDOM.nextBytes(key);
      pid = LoginIds.of(pid(key), pooler, poolers);
    } while (byPid.containsKey(pid));
    ByteBuffer.wrap(key).putInt(pid);

    return key;
  }

  void register(byte[] key, Supplier<Future<?>> cancel) {
    byPid.put(pid(key), new Entry(cancel, key));
  }

  void revoke(byte[] key) {
    byPid.remove(pid(key));
  }

  /** Cancels the key's request, and tells whether the key is known. */
  public Future<Boolean> cancel(byte[] key) {
    Entry entry = byPid.get(pid(key));
    return entry == null || !MessageDigest.isEqual(entry.key, key)
        ? Future.succeededFuture(false)
        : entry.cancel.get().transform(done -> Future.succeededFuture(true));
  }

  static int pid(byte[] key) {
    return key.length < 4 ? 0 : ByteBuffer.wrap(key).getInt();
  }
}
