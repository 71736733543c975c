package dev.carpool.sql;

import java.util.Arrays;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.LongConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Analyses by their bytes, bounded by count and size, least recently used out first. A look-up does
 * not allocate. Belongs to one thread.
 */
final class AnalysisCache {
  static final int MAX_ENTRIES = 16_384;
  static final int MAX_BYTES = 16 << 20;
  private static final int MAX_ENTRY_BYTES = MAX_BYTES / 16;
  private static final byte[] NOTHING = {};

  private final Map<Key, Analysis> entries = new LinkedHashMap<>(16, 0.75f, true);
  private final Key probe = new Key();
  private final LongConsumer charge;
  private int bytes;

  AnalysisCache(LongConsumer charge) {
    this.charge = charge;
  }

  int bytes() {
    return bytes;
  }

  /** Looks bytes up. The tag tells apart the ways in which the same bytes can be read. */
  @Nullable Analysis get(int tag, byte[] text, int from, int to) {
    if (to - from > MAX_ENTRY_BYTES) {
      return null;
    }
    Analysis analysis = entries.get(probe.set(tag, text, from, to));
    probe.text = NOTHING;
    return analysis;
  }

  /** Adds bytes that are not there yet, unless they are too many. */
  void put(int tag, byte[] text, int from, int to, Analysis analysis) {
    if (to - from > MAX_ENTRY_BYTES - analysis.weight()) {
      return;
    }
    entries.put(new Key().set(tag, Arrays.copyOfRange(text, from, to), 0, to - from), analysis);
    bytes += to - from + analysis.weight();
    charge.accept(to - from + analysis.weight());
    shrinkTo(MAX_BYTES);
  }

  void shrinkTo(int limit) {
    int before = bytes;
    Iterator<Map.Entry<Key, Analysis>> eldest = entries.entrySet().iterator();
    while (bytes > limit || entries.size() > MAX_ENTRIES) {
      Map.Entry<Key, Analysis> entry = eldest.next();
      bytes -= entry.getKey().text.length + entry.getValue().weight();
      eldest.remove();
    }
    charge.accept(bytes - before);
  }

  /** Comparable, so that texts made to collide cost a tree search and not a scan. */
  private static final class Key implements Comparable<Key> {
    private int tag;
    private byte[] text = NOTHING;
    private int from;
    private int to;
    private int hash;

    Key set(int tag, byte[] text, int from, int to) {
      this.tag = tag;
      this.text = text;
      this.from = from;
      this.to = to;
      hash = Bytes.hash(tag, text, from, to);
      return this;
    }

    @Override
    public int hashCode() {
      return hash;
    }

    @Override
    public boolean equals(@Nullable Object other) {
      return other instanceof Key key
          && tag == key.tag
          && Arrays.equals(text, from, to, key.text, key.from, key.to);
    }

    @Override
    public int compareTo(Key other) {
      return tag != other.tag
          ? Integer.compare(tag, other.tag)
          : Arrays.compare(text, from, to, other.text, other.from, other.to);
    }
  }
}
