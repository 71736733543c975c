package dev.carpool.session;

import dev.carpool.sql.Analysis;
import dev.carpool.sql.SettingStatement.Assignment;
import java.util.ArrayList;
import java.util.List;

/**
 * The start of a transaction that its client has been answered, until a server has confirmed it.
 * Belongs to the client's event loop.
 */
public final class DeferredBegin {
  private final Analysis statement;
  private final long answeredAt;
  private final List<Assignment> settings = new ArrayList<>(0);
  private long bytes;
  private boolean queried;

  public DeferredBegin(Analysis statement, long answeredAt) {
    this.statement = statement;
    this.answeredAt = answeredAt;
  }

  /** Its shape is all of its text. */
  public Analysis statement() {
    return statement;
  }

  public long answeredAt() {
    return answeredAt;
  }

  /** The values for this transaction alone that have been answered since, in order. */
  public List<Assignment> settings() {
    return settings;
  }

  public void add(Assignment setting) {
    settings.add(setting);
    bytes += 160 + setting.name().length() + setting.value().length();
  }

  long bytes() {
    return bytes;
  }

  /**
   * Whether a query that was run or parsed elsewhere has fixed the transaction's modes, and no call
   * among its settings will do the same.
   */
  public boolean owesSnapshot() {
    for (int i = 0; queried && i < settings.size(); i++) {
      if (settings.get(i).column() != null) {
        return false;
      }
    }
    return queried;
  }

  public void queried() {
    queried = true;
  }
}
