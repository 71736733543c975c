package dev.carpool.protocol;

import org.jspecify.annotations.Nullable;

/** The reply to a statement of Carpool's own: its rows arrive whole, and nothing is passed on. */
public interface OwnReply extends Reply {
  @Override
  default @Nullable Sink sink(byte type) {
    return null;
  }

  @Override
  default boolean readsRows() {
    return true;
  }
}
