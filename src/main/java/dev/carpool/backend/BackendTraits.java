package dev.carpool.backend;

import dev.carpool.session.Parameters;
import dev.carpool.session.Session;
import dev.carpool.sql.SettingUses;
import java.util.HashSet;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * What no statement can take from a backend or give to it. A client that could tell needs another
 * connection. Belongs to the connection's event loop.
 */
public final class BackendTraits {
  /** Stands for several clients. */
  private static final long SEVERAL = -1;

  public final CompiledTypes types = new CompiledTypes();

  private final Set<String> defined = new HashSet<>(0);
  private Parameters resetValues = Parameters.NONE;

  /** What {@link #pathOf} gave when a routine's variables got their types, if any have. */
  private @Nullable String typesPath;

  /** The client that is known to have given them types that follow the path, if any has. */
  private long typesBy;

  private boolean hadTemp;

  /** The client, if any, whose code may have defined settings under names that were not known. */
  private long unnamedBy;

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
   * Records that this client may have defined any setting but the pool's first so many.
   *
   * @param likely its code takes names or whole statements from data
   */
  public void mayDefineOthers(Session session, int known, boolean likely) {
    unnamedBy = unnamedBy == 0 || unnamedBy == session.id() ? session.id() : SEVERAL;
    namesKnown = known;
    definesByData |= likely;
  }

  /** Whether another client may have defined the pool's setting of this number. */
  public boolean mayHaveOfStranger(int number, Session session) {
    return unnamedBy != 0 && unnamedBy != session.id() && number >= namesKnown;
  }

  public boolean definesByData() {
    return definesByData;
  }

  /** Whether the pool has since learned of settings that may be defined here. */
  public boolean hasUncheckedNames(int known) {
    return unnamedBy != 0 && known > namesKnown;
  }

  public boolean areUncheckedNamesOf(Session session) {
    return unnamedBy == session.id();
  }

  /**
   * Records a routine whose variables keep their types. If the path changed on the way, it suits
   * this client alone.
   */
  public void compiledTypes(Session session, boolean pathChanged) {
    typesPath = pathChanged ? ownPathOf(session) : typesPath == null ? pathOf(session) : typesPath;
  }

  public void pathTypesBy(Session session) {
    typesBy = typesBy == 0 || typesBy == session.id() ? session.id() : SEVERAL;
  }

  /** Whether the client must keep its path, if it is to call routines here. */
  public boolean hasStrangersPathTypes(Session session) {
    return typesBy != 0 && typesBy != session.id();
  }

  public boolean hasTypesFor(Session session) {
    return !types.isOutdatedFor(session)
        && (typesPath == null
            || typesPath.equals(pathOf(session))
            || typesPath.equals(ownPathOf(session)));
  }

  /** Whether some client may have had a temporary table here, which fixes temp_buffers. */
  public boolean hadTemp() {
    return hadTemp;
  }

  public void noteTemp() {
    hadTemp = true;
  }

  /** The role decides what $user is, and which schemas of the path count. */
  private static String pathOf(Session session) {
    return String.join(
        "\0",
        session.value("search_path"),
        session.value("role"),
        session.value("session_authorization"));
  }

  private static String ownPathOf(Session session) {
    return Long.toString(session.id());
  }
}
