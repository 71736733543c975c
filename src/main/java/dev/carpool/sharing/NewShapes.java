package dev.carpool.sharing;

/**
 * Whether a pool's new shapes of read may share from their first run, because a long row of them
 * has been fast and small. Otherwise an application with a table for each customer, or with
 * generated SQL, would hardly share at all. Belongs to the pool's event loop.
 */
final class NewShapes {
  private static final int ROW = 500;

  private int row;
  private long nanos;

  boolean areTrusted() {
    return row == ROW;
  }

  /** What one of that row took on average. */
  long cost() {
    return nanos / ROW;
  }

  void ranWell(long took) {
    if (row < ROW) {
      row++;
      nanos += took;
    }
  }

  void distrust() {
    row = 0;
    nanos = 0;
  }
}
