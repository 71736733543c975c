package dev.carpool.pooler;

import io.vertx.core.buffer.Buffer;
import io.vertx.core.eventbus.MessageCodec;

/** Passes immutable values over the local event bus as they are. */
public final class ByReference<T> implements MessageCodec<T, T> {
  private final Class<T> type;

  public ByReference(Class<T> type) {
    this.type = type;
  }

  @Override
  public T transform(T value) {
    return value;
  }

  @Override
  public void encodeToWire(Buffer buffer, T value) {
    throw new UnsupportedOperationException("the event bus is not clustered");
  }

  @Override
  public T decodeFromWire(int position, Buffer buffer) {
    throw new UnsupportedOperationException("the event bus is not clustered");
  }

  @Override
  public String name() {
    return type.getName();
  }

  @Override
  public byte systemCodecID() {
    return -1;
  }
}
