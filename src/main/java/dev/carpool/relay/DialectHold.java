package dev.carpool.relay;

import dev.carpool.protocol.ReplyQueue;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import org.jspecify.annotations.Nullable;

/**
 * Keeps a text from being lexed under settings that an earlier statement may have changed, until
 * the server has reported them. Belongs to the client's event loop.
 */
final class DialectHold {
  private static final int NONE = -1;

  /** The batch that changes how text is parsed. */
  private int batch = NONE;

  void clear() {
    batch = NONE;
  }

  void sent(@Nullable Analysis statement, int inBatch) {
    if (statement != null && (statement.effects() & Effects.SETS_PARSE) != 0) {
      batch = inBatch;
    }
  }

  /** Whether a message of this batch must wait for the parameters of an earlier one. */
  boolean holds(int presentBatch, ReplyQueue replies) {
    if (batch != presentBatch && replies.isEmpty()) {
      batch = NONE;
    }
    return batch != NONE && batch != presentBatch;
  }

  /** Within a batch nothing is reported, so a backslash may end a string or not. */
  boolean makesAmbiguous(RequestReader text) {
    return batch != NONE && text.in().indexOf(text.body(), text.end(), (byte) '\\') >= 0;
  }
}
