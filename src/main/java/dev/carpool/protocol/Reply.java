package dev.carpool.protocol;

import io.netty.buffer.ByteBuf;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * What to do with the server's answer to one message. One instance may serve many messages, which
 * it tells apart by the subject that each was queued with.
 */
public interface Reply {
  /** Drops the answer. */
  Reply SWALLOW = type -> null;

  /** How a message ended. */
  enum Outcome {
    COMPLETED,
    FAILED,
    /** Never ran, because of an earlier error or a closed connection. */
    SKIPPED
  }

  /** Where a message of this type goes, or null to swallow it. */
  @Nullable Sink sink(byte type);

  /** Whether DataRows must arrive whole at {@link #read}, rather than stream to the sink. */
  default boolean readsRows() {
    return false;
  }

  /** Whether such a row may be assembled. One that may not is dropped. */
  default boolean hasRoomFor(int rowBytes) {
    return true;
  }

  /** Takes one whole message, other than ReadyForQuery. The caller releases the buffer. */
  default void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
    Sink sink = sink(type);
    if (sink != null) {
      sink.forward(in, start, end);
    }
  }

  /** Called once, after the last message of the answer. ReadyForQuery shows only here. */
  default void ended(Outcome outcome, @Nullable Object subject) {}

  /** This reply, with an action that runs first when a message ends. */
  default Reply then(Consumer<Outcome> action) {
    Reply inner = this;
    return new Reply() {
      @Override
      public @Nullable Sink sink(byte type) {
        return inner.sink(type);
      }

      @Override
      public boolean readsRows() {
        return inner.readsRows();
      }

      @Override
      public boolean hasRoomFor(int rowBytes) {
        return inner.hasRoomFor(rowBytes);
      }

      @Override
      public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
        inner.read(type, in, start, end, subject);
      }

      @Override
      public void ended(Outcome outcome, @Nullable Object subject) {
        action.accept(outcome);
        inner.ended(outcome, subject);
      }
    };
  }

  /** This reply, with an action for a message that fails or is skipped. */
  default Reply orElse(Runnable undo) {
    return then(
        outcome -> {
          if (outcome != Outcome.COMPLETED) {
            undo.run();
          }
        });
  }

  /** This reply, with an action for a message that completes. */
  default Reply onSuccess(Runnable action) {
    return then(
        outcome -> {
          if (outcome == Outcome.COMPLETED) {
            action.run();
          }
        });
  }
}
