package dev.carpool.protocol;

/** The type bytes of a server's messages, and the transaction status in its ReadyForQuery. */
public final class ServerMessage {
  public static final byte PARSE_COMPLETE = '1';
  public static final byte BIND_COMPLETE = '2';
  public static final byte CLOSE_COMPLETE = '3';
  public static final byte EMPTY_QUERY = 'I';
  public static final byte PORTAL_SUSPENDED = 's';
  public static final byte PARAMETER_DESCRIPTION = 't';
  public static final byte ROW_DESCRIPTION = 'T';
  public static final byte NO_DATA = 'n';
  public static final byte DATA_ROW = 'D';
  static final byte COPY_IN = 'G';
  public static final byte COMMAND_COMPLETE = 'C';
  public static final byte ERROR = 'E';
  public static final byte NOTICE = 'N';
  public static final byte NOTIFICATION = 'A';
  public static final byte PARAMETER_STATUS = 'S';
  public static final byte READY_FOR_QUERY = 'Z';

  public static final byte NO_TRANSACTION = 'I';
  public static final byte IN_TRANSACTION = 'T';
  public static final byte FAILED_TRANSACTION = 'E';

  private ServerMessage() {}
}
