package dev.carpool.session;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.netty.buffer.ByteBuf;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Statements by the names that a client gave them. Belongs to one event loop. */
public final class NameTable {
  /** PostgreSQL ignores the rest of a statement's name. */
  private static final int NAME_BYTES = 63;

  private static final int RECENT = 16;

  private final Map<String, PreparedStatement> statements = new HashMap<>(0);

  /** Names by a hash of their bytes, so that a Bind makes no String. */
  private @Nullable String @Nullable [] recent;

  private long bytes;

  /** The name in this range of a message. The caller releases the buffer. */
  public String name(ByteBuf in, int start, int end) {
    int length = Math.min(end - start, NAME_BYTES);
    if (length == 0) {
      return "";
    }
    if (recent == null) {
      recent = new String[RECENT];
    }
    int last = start + length - 1;
    int slot = (in.getByte(last) + 7 * in.getByte(Math.max(start, last - 1))) & (RECENT - 1);
    String name = recent[slot];
    if (name == null || !matches(name, in, start, length)) {
      name = in.toString(start, length, ISO_8859_1);
      recent[slot] = name;
    }
    return name;
  }

  public @Nullable PreparedStatement get(String name) {
    return statements.get(name);
  }

  /** Sets what the name stands for; null removes it. */
  public void set(String name, @Nullable PreparedStatement statement) {
    PreparedStatement old =
        statement == null ? statements.remove(name) : statements.put(name, statement);
    bytes +=
        (statement == null ? 0 : statement.sql().length) - (old == null ? 0 : old.sql().length);
  }

  public void clear() {
    statements.clear();
    bytes = 0;
  }

  public boolean isEmpty() {
    return statements.isEmpty();
  }

  public int size() {
    return statements.size();
  }

  /** The total length of the texts. */
  public long bytes() {
    return bytes;
  }

  public Map<String, PreparedStatement> asMap() {
    return Collections.unmodifiableMap(statements);
  }

  private static boolean matches(String name, ByteBuf in, int start, int length) {
    if (name.length() != length) {
      return false;
    }
    for (int i = 0; i < length; i++) {
      if (name.charAt(i) != in.getUnsignedByte(start + i)) {
        return false;
      }
    }
    return true;
  }
}
