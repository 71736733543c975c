package dev.carpool.sql;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;

/** Hashes statement texts for the caches. Safe on any thread. */
public final class Bytes {
  private static final long MIX = 0x9e3779b97f4a7c15L;
  private static final VarHandle LONGS =
      MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);

  private Bytes() {}

  public static int hash(int seed, byte[] text, int from, int to) {
    long mixed = seed;
    int at = from;
    for (; at + Long.BYTES <= to; at += Long.BYTES) {
      mixed = Long.rotateLeft((mixed ^ (long) LONGS.get(text, at)) * MIX, 29);
    }
    for (; at < to; at++) {
      mixed = mixed * 31 + text[at];
    }
    return (int) ((mixed * MIX) >>> 32);
  }
}
