package dev.carpool.tracking;

import dev.carpool.catalog.Catalog;
import dev.carpool.catalog.Reach;
import dev.carpool.sql.Effects;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The catalog's verdicts as they stood when a transaction's statements were sent. By its end, DDL
 * may have removed what ran. Belongs to the client's event loop.
 */
final class SentVerdicts {
  /** How far the statements that name something had verdicts. It only rises in a transaction. */
  private enum Coverage {
    NO_NAMES,
    COMPLETE,
    INCOMPLETE,
    /** One that had none was sent inside a transaction block. */
    INCOMPLETE_IN_BLOCK
  }

  private final Catalog catalog;
  private final ArrayList<Reach> reaches = new ArrayList<>(0);
  private Coverage coverage = Coverage.NO_NAMES;

  /** What the database's declarations reached when the first statement was sent. */
  private @Nullable Reach declared;

  /** The catalog's count of changes to routines, when the backend had last heard of all DDL. */
  private int routineChanges;

  SentVerdicts(Catalog catalog) {
    this.catalog = catalog;
  }

  void begin() {
    routineChanges = catalog.routineChanges();
  }

  void noteDeclarations() {
    declared = catalog.declarations.reach();
  }

  void note(Reach reach) {
    reaches.add(reach);
    if (coverage == Coverage.NO_NAMES) {
      coverage = Coverage.COMPLETE;
    }
  }

  /** Records a statement that names something and has no verdict. */
  void noteMissing(boolean inBlock) {
    coverage =
        inBlock || areIncompleteInBlock() ? Coverage.INCOMPLETE_IN_BLOCK : Coverage.INCOMPLETE;
  }

  boolean hasNames() {
    return coverage != Coverage.NO_NAMES;
  }

  boolean areIncomplete() {
    return coverage == Coverage.INCOMPLETE || areIncompleteInBlock();
  }

  boolean areIncompleteInBlock() {
    return coverage == Coverage.INCOMPLETE_IN_BLOCK;
  }

  /**
   * Whether code with these effects may run a routine's former body. A backend hears of DDL only
   * when it takes a lock.
   */
  boolean mayRunFormerBody(int effects) {
    return (effects & Effects.RUNS_ROUTINE) != 0 && routineChanges != catalog.routineChanges();
  }

  /** Whether a verdict had this among its fixed types. */
  boolean expectedType(String name, String bySchema) {
    return (declared != null && bySchema.equals(declared.fixedTypes().get(name)))
        || reaches.stream().anyMatch(reach -> bySchema.equals(reach.fixedTypes().get(name)));
  }

  int effects() {
    int all = 0;
    for (int i = 0; i < reaches.size(); i++) {
      all |= reaches.get(i).effects();
    }
    return all;
  }

  int size() {
    return reaches.size();
  }

  Reach get(int index) {
    return reaches.get(index);
  }

  /** Drops repeated verdicts, and keeps at most so many. */
  void compact(int most) {
    List<Reach> distinct = reaches.stream().distinct().limit(most).toList();
    reaches.clear();
    reaches.addAll(distinct);
  }

  void clear() {
    reaches.clear();
    coverage = Coverage.NO_NAMES;
    declared = null;
  }

  void trimToSize() {
    reaches.trimToSize();
  }
}
