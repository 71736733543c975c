package dev.carpool.routing;

import dev.carpool.catalog.Catalog;
import dev.carpool.memory.Holding;
import dev.carpool.session.Pin;
import dev.carpool.sql.Analysis;
import dev.carpool.transport.Loop;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/**
 * The heaviest shapes of statement in one pool. An analysis points to its row, so that a known
 * statement needs no look-up. Belongs to the pool's event loop.
 */
public final class StatementTable {
  private static final int MAX_ROWS = 1000;
  private static final int MAX_BYTES = 4 << 20;

  /** While rows compete, past load counts half as much after this time. */
  private static final long HALF_LIFE = TimeUnit.MINUTES.toNanos(10);

  private record Key(String shape, int variant) {}

  private final Loop loop;
  private final Catalog catalog;
  private final Map<Key, StatementTally> rows = new HashMap<>();
  private long bytes;
  private long fadedAt;

  StatementTable(Loop loop, Catalog catalog) {
    this.loop = loop;
    this.catalog = catalog;
    fadedAt = loop.now();
  }

  /** The row of a text's shape, which is made if there is none. */
  public StatementTally of(Analysis text) {
    return (text.tally() instanceof StatementTally row && !row.dropped) ? row : link(text);
  }

  public Collection<StatementTally> rows() {
    return Collections.unmodifiableCollection(rows.values());
  }

  /** Records that the connection needs a scrub after a transaction of these statements. */
  public void scrubbed(List<Analysis> texts) {
    blame(texts, Treatment.SCRUBBED, row -> row.scrubs++);
  }

  /** Records that PostgreSQL was asked what they left. */
  public void probed(List<Analysis> texts) {
    if (!blame(texts, Treatment.LEAVES_STATE, row -> row.probes++)) {
      blame(texts, Treatment.MAY_BE_PROBED, row -> row.probes++);
    }
  }

  /** Records that they left what pins their client. */
  public void pinned(List<Analysis> texts, Pin pin) {
    Consumer<StatementTally> count =
        row -> {
          row.pins++;
          row.pin = pin;
        };
    if (!blame(texts, Treatment.causeOf(pin), count)) {
      blame(texts, Treatment.UNREADABLE, count);
    }
  }

  long bytes() {
    return bytes;
  }

  /** Keeps the heavier half. */
  void shrink() {
    long now = loop.now();
    int halvings = (int) Math.min(Long.SIZE - 1, (now - fadedAt) / HALF_LIFE);
    if (halvings > 0) {
      fadedAt = now;
      rows.values().forEach(row -> row.faded = row.load() - ((row.load() - row.faded) >> halvings));
    }
    rows.values().stream()
        .sorted(Comparator.comparingLong(row -> row.load() - row.faded))
        .limit((rows.size() + 1) / 2)
        .forEach(this::drop);
    rows.values().removeIf(row -> row.dropped);
  }

  void clear() {
    rows.values().forEach(this::drop);
    rows.clear();
  }

  private StatementTally link(Analysis text) {
    String shape = text.shape();
    Key key = new Key(shape, shape.endsWith("...") ? text.names().hashCode() : 0);
    if (bytes > MAX_BYTES || (rows.size() >= MAX_ROWS && !rows.containsKey(key))) {
      shrink();
    }
    StatementTally row = rows.get(key);
    int before = row == null ? 0 : row.bytes();
    if (row == null) {
      row = new StatementTally(shape, key.variant);
      rows.put(key, row);
    }
    row.keep(text);
    charge(row.bytes() - before);
    text.tally(row);
    return row;
  }

  /** Returns whether any text has one of the effects. */
  private boolean blame(List<Analysis> texts, int effects, Consumer<StatementTally> count) {
    boolean found = false;
    for (int i = 0; i < texts.size(); i++) {
      Analysis text = texts.get(i);
      if ((catalog.effectsOf(text) & effects) != 0) {
        count.accept(of(text));
        found = true;
      }
    }
    return found;
  }

  private void drop(StatementTally row) {
    charge(-row.bytes());
    row.dropped = true;
    row.text = null;
  }

  private void charge(long growth) {
    bytes += growth;
    loop.memory.charge(Holding.STATEMENT_COUNTS, growth);
  }
}
