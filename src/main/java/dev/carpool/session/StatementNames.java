package dev.carpool.session;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.carpool.memory.Holding;
import dev.carpool.memory.MemoryBudget;
import io.netty.buffer.ByteBuf;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Stores each pair of a name and a statement once, however many clients have it, and charges for
 * it. Belongs to one event loop.
 */
public final class StatementNames {
  /** PostgreSQL ignores the rest of a statement's name. */
  private static final int NAME_BYTES = 63;

  private static final int RECENT = 256;

  /** Comparable, so that names made to collide cost a tree search and not a scan. */
  static final class Named implements Comparable<Named> {
    final String name;
    final PreparedStatement statement;

    /** Rises with the time at which its first table took it. */
    long serial;

    private int tables;

    private Named(String name, PreparedStatement statement) {
      this.name = name;
      this.statement = statement;
    }

    int weight() {
      return 112 + name.length();
    }

    @Override
    public boolean equals(@Nullable Object other) {
      return other instanceof Named that && statement == that.statement && name.equals(that.name);
    }

    @Override
    public int hashCode() {
      return 31 * name.hashCode() + System.identityHashCode(statement);
    }

    @Override
    public int compareTo(Named other) {
      return name.compareTo(other.name);
    }
  }

  private final MemoryBudget budget;
  private final boolean ofClients;
  private long serials;
  private Map<Named, Named> known = new HashMap<>(0);

  /** Names by a hash of their bytes, so that a Bind makes no String. */
  private @Nullable String @Nullable [] recent;

  /** {@code ofClients} is false for the names on a server connection. */
  public StatementNames(MemoryBudget budget, boolean ofClients) {
    this.budget = budget;
    this.ofClients = ofClients;
  }

  String read(ByteBuf in, int start, int end) {
    int length = Math.min(end - start, NAME_BYTES);
    if (length == 0) {
      return "";
    }
    if (recent == null) {
      recent = new String[RECENT];
    }
    int last = start + length - 1;
    int slot = (in.getByte(last) + 17 * in.getByte(Math.max(start, last - 1))) & (RECENT - 1);
    String name = recent[slot];
    if (name == null || !matches(name, in, start, length)) {
      name = in.toString(start, length, ISO_8859_1);
      recent[slot] = name;
    }
    return name;
  }

  Named hold(String name, PreparedStatement statement) {
    Named named = known.computeIfAbsent(new Named(name, statement), first -> first);
    if (named.tables++ == 0) {
      named.serial = serials++;
      charge(named, 1);
    }
    return named;
  }

  void release(Named named) {
    if (--named.tables == 0) {
      known.remove(named);
      known = known.isEmpty() ? new HashMap<>(0) : known;
      charge(named, -1);
    }
  }

  private void charge(Named named, int change) {
    budget.charge(
        ofClients ? Holding.STATEMENTS : Holding.SPARE_STATEMENTS, (long) change * named.weight());
    named.statement.hold(budget, ofClients, change);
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
