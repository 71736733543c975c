package dev.carpool.admin.console;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.netty.buffer.ByteBuf;
import java.time.Instant;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Locale;
import java.util.Optional;
import java.util.function.Function;
import java.util.function.ToLongFunction;
import org.jspecify.annotations.Nullable;

/** A result column, and how to get its value from a row. */
record Column<R>(String name, Type type, Function<R, @Nullable Object> value) {

  private static final DateTimeFormatter TIME =
      DateTimeFormatter.ofPattern("uuuu-MM-dd HH:mm:ss 'UTC'", Locale.ROOT)
          .withZone(ZoneOffset.UTC);

  /** The PostgreSQL types that PgBouncer's console uses, and float8. */
  enum Type {
    TEXT(25, -1),
    INT4(23, 4),
    INT8(20, 8),
    FLOAT8(701, 8),
    /** Only whole numbers that are not negative. */
    NUMERIC(1700, -1);

    final int oid;
    final int length;

    Type(int oid, int length) {
      this.oid = oid;
      this.length = length;
    }

    /** Appends a value, without its length. The caller releases the buffer. */
    void write(ByteBuf out, Object value, boolean binary) {
      switch (binary ? this : TEXT) {
        case TEXT -> out.writeCharSequence(value.toString().replace('\0', '?'), UTF_8);
        case INT4 -> out.writeInt(((Number) value).intValue());
        case INT8 -> out.writeLong(((Number) value).longValue());
        case FLOAT8 -> out.writeDouble(((Number) value).doubleValue());
        case NUMERIC -> writeNumeric(out, ((Number) value).longValue());
      }
    }

    private static void writeNumeric(ByteBuf out, long value) {
      Deque<Long> digits = new ArrayDeque<>();
      for (long rest = value; rest > 0; rest /= 10_000) {
        digits.push(rest % 10_000);
      }
      // The number of base-10,000 digits, the weight of the first, the sign and the scale.
      out.writeShort(digits.size()).writeShort(Math.max(0, digits.size() - 1)).writeInt(0);
      digits.forEach(digit -> out.writeShort(digit.intValue()));
    }
  }

  static <R> Column<R> text(String name, Function<R, @Nullable Object> value) {
    return new Column<>(name, Type.TEXT, value);
  }

  static <R> Column<R> integer(String name, Function<R, @Nullable Integer> value) {
    return new Column<>(name, Type.INT4, value::apply);
  }

  static <R> Column<R> bigint(String name, ToLongFunction<R> value) {
    return new Column<>(name, Type.INT8, value::applyAsLong);
  }

  static <R> Column<R> numeric(String name, ToLongFunction<R> value) {
    return new Column<>(name, Type.NUMERIC, value::applyAsLong);
  }

  static <R> Column<R> time(String name, Function<R, @Nullable Instant> value) {
    return text(name, row -> Optional.ofNullable(value.apply(row)).map(TIME::format).orElse(null));
  }

  /** Shows nanoseconds as seconds, to the millisecond. */
  static <R> Column<R> seconds(String name, ToLongFunction<R> nanos) {
    return new Column<>(name, Type.FLOAT8, row -> Math.round(nanos.applyAsLong(row) / 1e6) / 1e3);
  }

  /** A PgBouncer column for something that Carpool does not have. */
  static <R> Column<R> zero(String name) {
    return integer(name, row -> 0);
  }
}
