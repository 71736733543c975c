package dev.carpool.sql;

import org.jspecify.annotations.Nullable;

/**
 * A client's call of a function that gives or takes a process ID. Offsets count bytes from the
 * start of the text.
 *
 * @param start where the name starts, or its pg_catalog qualifier
 * @param end where the closing parenthesis ends
 * @param flow the {@link Flow} bits of the text's statements before this one
 * @param argument the process ID that a signal is sent to; null for {@link Kind#OWN_ID}
 */
public record ProcessCall(Kind kind, int start, int end, int flow, @Nullable Argument argument) {
  /** Which function is called. */
  public enum Kind {
    /** pg_backend_pid, where its value can only go to the client. */
    OWN_ID,
    CANCEL,
    TERMINATE
  }

  /**
   * An argument that may be evaluated twice. With the texts around it, it makes up the call.
   *
   * @param literal its value if it is a plain number, else -1
   * @param parameter its index from zero if it is a parameter, else -1
   */
  public record Argument(String before, String text, String after, long literal, int parameter) {}

  /** Returns roughly how many bytes this retains. */
  int weight() {
    return 256 + end - start;
  }
}
