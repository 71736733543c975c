package dev.carpool.protocol;

/** The type bytes of the messages that a client sends after its login. */
public final class ClientMessage {
  public static final byte QUERY = 'Q';
  public static final byte PARSE = 'P';
  public static final byte BIND = 'B';
  public static final byte DESCRIBE = 'D';
  public static final byte EXECUTE = 'E';
  public static final byte CLOSE = 'C';
  public static final byte FLUSH = 'H';
  public static final byte SYNC = 'S';
  public static final byte FUNCTION_CALL = 'F';
  public static final byte COPY_DATA = 'd';
  public static final byte COPY_DONE = 'c';
  public static final byte COPY_FAIL = 'f';
  public static final byte TERMINATE = 'X';

  private ClientMessage() {}

  /** Whether the message ends a request, and so is owed a ReadyForQuery. */
  public static boolean endsRequest(int type) {
    return type == SYNC || type == QUERY || type == FUNCTION_CALL;
  }

  public static boolean isCopy(int type) {
    return type == COPY_DATA || type == COPY_DONE || type == COPY_FAIL;
  }
}
