package dev.carpool.backend;

import dev.carpool.protocol.Reply;
import dev.carpool.protocol.Sink;
import dev.carpool.session.Parameters;
import org.jspecify.annotations.Nullable;

/** What past tenants have left on a server connection. Belongs to its event loop. */
public final class ServerSessionState {
  /** The settings that differ from the baseline. */
  public Parameters settings = Parameters.NONE;

  /** Stands for the last client; zero for none, or for shared reads. */
  public long client;

  /** The last client ran something unknown, so nobody else may come before a scrub. */
  public boolean suspect;

  /** Stands for the transaction that last used a sequence; zero if none has. */
  public long sequences;

  /** Some client may have had a temporary table here, which fixes temp_buffers for good. */
  public boolean hadTemp;

  private boolean restoring;

  final Reply confirmation =
      new Reply() {
        @Override
        public @Nullable Sink sink(byte type) {
          return null;
        }

        @Override
        public void ended(Outcome outcome, @Nullable Object subject) {
          if (subject != null) {
            restoring = false;
          }
        }
      };

  /** Whether a restore has been sent whose COMMIT is not yet confirmed. */
  public boolean isRestoring() {
    return restoring;
  }

  /** Whether the connection still holds something of this client's that is worth coming back to. */
  public boolean belongsTo(long id, long latestSequences) {
    return client == id || (sequences != 0 && sequences == latestSequences);
  }

  void beginRestore() {
    restoring = true;
  }

  /** Records that DISCARD ALL has run. */
  public void discarded() {
    settings = Parameters.NONE;
    client = 0;
    suspect = false;
    sequences = 0;
  }
}
