package dev.carpool.session;

import dev.carpool.session.StatementNames.Named;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Command;
import io.netty.buffer.ByteBuf;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Statements by the names that a client gave them. A sorted list of shared pairs takes a few bytes
 * for each. Belongs to one event loop.
 */
public final class NameTable {
  private final StatementNames store;
  private final ArrayList<Named> sorted = new ArrayList<>(0);
  private long bytes;
  private boolean closed;

  public NameTable(StatementNames store) {
    this.store = store;
  }

  /** The name in this range of a message. The caller releases the buffer. */
  public String name(ByteBuf in, int start, int end) {
    return store.read(in, start, end);
  }

  public @Nullable PreparedStatement get(String name) {
    int at = find(name);
    return at < 0 ? null : sorted.get(at).statement;
  }

  /** Sets what the name stands for; null removes it. */
  public void set(String name, @Nullable PreparedStatement statement) {
    int at = find(name);
    if (at >= 0) {
      drop(sorted.remove(at));
    }
    if (statement != null && !closed) {
      Named named = store.hold(name, statement);
      bytes += named.weight() + statement.weight();
      sorted.add(at < 0 ? ~at : at, named);
    }
  }

  public void clear() {
    sorted.forEach(this::drop);
    sorted.clear();
    sorted.trimToSize();
  }

  /** Empties it for good, whatever replies are still to come. */
  public void close() {
    closed = true;
    clear();
  }

  public boolean isEmpty() {
    return sorted.isEmpty();
  }

  public int size() {
    return sorted.size();
  }

  /** Roughly what it would retain if nobody else had the same statements. */
  public long bytes() {
    return bytes;
  }

  /** A copy of its contents, oldest first. */
  public Map<String, PreparedStatement> asMap() {
    return sorted.stream()
        .sorted(Comparator.comparingLong(named -> named.serial))
        .collect(
            Collectors.toMap(
                named -> named.name,
                named -> named.statement,
                (one, other) -> one,
                LinkedHashMap::new));
  }

  /** What the text's EXECUTE commands run; null for each statement that is not on record. */
  public List<@Nullable Analysis> executedBy(Analysis text) {
    List<@Nullable Analysis> executed = new ArrayList<>(1);
    for (Command command : text.commands()) {
      if (command.kind() == Command.Kind.EXECUTE) {
        PreparedStatement target = get(command.name());
        executed.add(target == null ? null : target.analysis());
      }
    }
    return executed;
  }

  private void drop(Named named) {
    bytes -= named.weight() + named.statement.weight();
    store.release(named);
  }

  /**
   * As {@link java.util.Collections#binarySearch}, by hash first since names share long prefixes.
   */
  private int find(String name) {
    int low = 0;
    int high = sorted.size() - 1;
    while (low <= high) {
      int middle = (low + high) >>> 1;
      String other = sorted.get(middle).name;
      int order = Integer.compare(other.hashCode(), name.hashCode());
      order = order != 0 || other.equals(name) ? order : other.compareTo(name);
      if (order == 0) {
        return middle;
      }
      if (order < 0) {
        low = middle + 1;
      } else {
        high = middle - 1;
      }
    }
    return ~low;
  }
}
