package dev.carpool.topology;

import java.util.List;

/**
 * What a primary had committed at one moment. Safe on any thread.
 *
 * @param line the system and the timeline, on which alone positions compare
 * @param lsn the end of the last record that had been inserted, flushed or not
 * @param xmax no transaction from this one on had ended
 * @param running those before it that had not
 * @param clock the primary's time in seconds, or 0 for a read that does not depend on the time
 */
public record WalPosition(String line, long lsn, long xmax, List<Long> running, double clock) {
  private static final int PAGE_HEADER = 24;
  private static final int SEGMENT_HEADER = 40;

  /** Reads the text of a pg_lsn. */
  public static long parse(String lsn) {
    int slash = lsn.indexOf('/');
    return (Long.parseLong(lsn, 0, slash, 16) << 32)
        | Long.parseLong(lsn, slash + 1, lsn.length(), 16);
  }

  /**
   * After a record that fills its page, the next is inserted behind the new page's header, which
   * replay does not pass until there is such a record.
   */
  public static long endBefore(long insert, long pageBytes, long segmentBytes) {
    if (insert % segmentBytes == SEGMENT_HEADER) {
      return insert - SEGMENT_HEADER;
    }
    return insert % pageBytes == PAGE_HEADER ? insert - PAGE_HEADER : insert;
  }

  public WalPosition atAnyTime() {
    return new WalPosition(line, lsn, xmax, running, 0);
  }
}
