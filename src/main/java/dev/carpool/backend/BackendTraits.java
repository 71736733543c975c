package dev.carpool.backend;

import dev.carpool.session.Parameters;
import dev.carpool.session.Session;
import dev.carpool.sql.SettingUses;
import java.util.HashSet;
import java.util.Set;

/**
 * What no statement can take from a backend or give to it. A client that could tell needs another
 * connection. Belongs to the connection's event loop.
 */
public final class BackendTraits {

  public final CompiledTypes types = new CompiledTypes();

  /** The libraries that are accounted for, by file or by one of their settings. */
  final Set<String> libraries = new HashSet<>(Set.of("plpgsql"));

  boolean listsLibraries;

  private final Set<String> defined = new HashSet<>(0);
  private Parameters resetValues = Parameters.NONE;

  private boolean hadTemp;
  private long horizon;

  /** Those whose code may have defined settings under names that were not known. */
  private final Authors unnamedBy = new Authors();

  private int namesKnown;
  private boolean definesByData;

  /** The startup values that it was opened with, to which RESET returns. */
  public Parameters resetValues() {
    return resetValues;
  }

  public void openedWith(Parameters startup) {
    resetValues = startup;
    startup.asMap().keySet().forEach(this::define);
  }

  /** The oldest transaction ID that was still running when it was opened. */
  public long horizon() {
    return horizon;
  }

  public void openedAt(long oldestRunning) {
    horizon = oldestRunning;
  }

  /** The custom settings that read as '' and not as NULL when they have no value. */
  public Set<String> defined() {
    return defined;
  }

  public void define(String name) {
    if (SettingUses.isCustom(name)) {
      defined.add(name);
    }
  }

  /**
   * Records that this client may have defined custom settings whose names are not known.
   *
   * @param known how many names the pool had learned by then, which are accounted for
   * @param likely its code takes names or whole statements from data
   */
  public void mayDefineOthers(Session session, int known, boolean likely) {
    unnamedBy.add(session.id());
    namesKnown = known;
    definesByData |= likely;
  }

  /** Whether another client may have defined the pool's setting of this number. */
  public boolean mayHaveOfStranger(int number, Session session) {
    return unnamedBy.hasStrangersFor(session) && number >= namesKnown;
  }

  public boolean definesByData() {
    return definesByData;
  }

  /** Whether the pool has since learned of settings that may be defined here. */
  public boolean hasUncheckedNames(int known) {
    return !unnamedBy.isEmpty() && known > namesKnown;
  }

  public boolean areUncheckedNamesOf(Session session) {
    return unnamedBy.isOnly(session);
  }

  /** Whether some client may have had a temporary table here, which fixes temp_buffers. */
  public boolean hadTemp() {
    return hadTemp;
  }

  public void noteTemp() {
    hadTemp = true;
  }
}
