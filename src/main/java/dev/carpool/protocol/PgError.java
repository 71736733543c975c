package dev.carpool.protocol;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.netty.buffer.ByteBuf;
import java.util.LinkedHashMap;
import java.util.Map;

/** The fields of an ErrorResponse, from PostgreSQL or from Carpool. Immutable. */
public final class PgError extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final transient Map<Character, String> fields;

  private PgError(Map<Character, String> fields) {
    super(fields.getOrDefault('M', "no message"), null, false, false);
    this.fields = fields;
  }

  /** An error after which the connection goes on. */
  public static PgError error(String sqlState, String message) {
    return new PgError(Map.of()).severity("ERROR").with('C', sqlState).with('M', message);
  }

  /** An error after which the connection is closed. */
  public static PgError fatal(String sqlState, String message) {
    return error(sqlState, message).asFatal();
  }

  /** The fatal error for a peer that breaks the protocol. */
  public static PgError violation(String message) {
    return fatal(SqlState.PROTOCOL_VIOLATION, message);
  }

  /** The failure itself if it is a PgError, else a fatal connection failure that quotes it. */
  public static PgError from(Throwable failure) {
    return failure instanceof PgError error
        ? error
        : fatal(SqlState.CONNECTION_FAILURE, String.valueOf(failure.getMessage()));
  }

  /** Reads the body of an ErrorResponse or NoticeResponse. The caller releases the buffer. */
  public static PgError read(ByteBuf buffer, int start, int end) {
    Map<Character, String> fields = new LinkedHashMap<>();
    int at = start;
    while (at < end && buffer.getByte(at) != 0) {
      int stop = buffer.indexOf(at, end, (byte) 0);
      if (stop < 0) {
        break;
      }
      fields.put((char) buffer.getUnsignedByte(at), buffer.toString(at + 1, stop - at - 1, UTF_8));
      at = stop + 1;
    }
    return new PgError(fields);
  }

  public String sqlState() {
    return fields.getOrDefault('C', SqlState.INTERNAL_ERROR);
  }

  public String message() {
    return fields.getOrDefault('M', "no message");
  }

  /** The function in PostgreSQL that raised it, which unlike the message is never translated. */
  public String routine() {
    return fields.getOrDefault('R', "");
  }

  public String severity() {
    return fields.getOrDefault('V', fields.getOrDefault('S', ""));
  }

  public boolean isFatal() {
    return severity().equals("FATAL") || severity().equals("PANIC");
  }

  public PgError asFatal() {
    return severity("FATAL");
  }

  public PgError withDetail(String detail) {
    return with('D', detail);
  }

  public PgError withHint(String hint) {
    return with('H', hint);
  }

  /** A copy with one field set, by its protocol code. */
  public PgError with(char code, String value) {
    Map<Character, String> copy = new LinkedHashMap<>(fields);
    copy.put(code, value);
    return new PgError(copy);
  }

  /** Appends the whole ErrorResponse message. The caller releases the buffer. */
  public void write(ByteBuf out) {
    int start = Messages.begin(out, ServerMessage.ERROR);
    fields.forEach(
        (code, value) -> {
          out.writeByte(code).writeCharSequence(value.replace('\0', '?'), UTF_8);
          out.writeByte(0);
        });
    Messages.end(out.writeByte(0), start);
  }

  private PgError severity(String severity) {
    return with('S', severity).with('V', severity);
  }
}
