package dev.carpool.auth;

import java.security.MessageDigest;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** Bytes that are compared in constant time and never printed. Immutable. */
public final class Secret {
  private final byte[] bytes;

  /** Takes ownership of the array. */
  public Secret(byte[] bytes) {
    this.bytes = bytes;
  }

  /** The array itself, which the caller must not change. */
  public byte[] reveal() {
    return bytes;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Secret secret && MessageDigest.isEqual(bytes, secret.bytes);
  }

  /** Keyed, so that a hash table's timing says nothing about the bytes. */
  @Override
  public int hashCode() {
    return Arrays.hashCode(Digests.keyed(bytes));
  }

  @Override
  public String toString() {
    return "(secret)";
  }
}
