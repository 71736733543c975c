package dev.carpool.login;

import dev.carpool.config.BackendConfig;
import dev.carpool.topology.Backend;
import io.vertx.core.Future;

/** What a login needs from its pooler. Called on the pooler's event loop. */
public interface LoginTarget {
  /**
   * Makes or reuses a recent backend login with the client's credential, or fails with the PgError
   * to send.
   */
  Future<Admitted> admit(Login login);

  /** Hears of each client that is refused, whether or not it got as far as {@link #admit}. */
  void refused(RefusalReason reason);

  /** What all poolers know about a backend. */
  Backend backend(BackendConfig config);

  /** Acts on a CancelRequest, whose socket is closed when the future completes. */
  Future<Void> cancel(byte[] key);
}
