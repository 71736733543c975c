package dev.carpool.admin.console;

import dev.carpool.admin.monitor.Monitor;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.ServerMessage;
import io.netty.buffer.ByteBuf;
import io.vertx.core.Future;
import java.util.Iterator;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.IntPredicate;
import java.util.function.Supplier;

/** A table that can be described before it is read. Admin event loop only. */
record Report<R>(List<Column<R>> columns, Supplier<Future<List<R>>> source) {

  /** A report whose rows never change. */
  static <R> Report<R> fixed(List<Column<R>> columns, List<R> rows) {
    return new Report<>(columns, () -> Future.succeededFuture(rows));
  }

  /** A report of one text value. */
  static Report<String> of(String name, String value) {
    return fixed(List.of(Column.text(name, row -> row)), List.of(value));
  }

  /** A report that is read from the monitor's books, once they are up to date. */
  static <R> Report<R> fresh(Monitor monitor, List<Column<R>> columns, Supplier<List<R>> rows) {
    return new Report<>(columns, () -> monitor.refresh().map(unused -> rows.get()));
  }

  /** Reads the table. Each row is a function that appends its DataRow to a buffer. */
  Future<Iterator<Consumer<ByteBuf>>> rows(IntPredicate binary) {
    return source
        .get()
        .map(
            rows ->
                rows.stream()
                    .<Consumer<ByteBuf>>map(row -> out -> write(out, row, binary))
                    .iterator());
  }

  /** Appends the RowDescription. The caller releases the buffer. */
  void describe(ByteBuf out, IntPredicate binary) {
    int start = Messages.begin(out, ServerMessage.ROW_DESCRIPTION);
    out.writeShort(columns.size());
    for (int i = 0; i < columns.size(); i++) {
      Column<R> column = columns.get(i);
      Messages.string(out, column.name()).writeInt(0).writeShort(0);
      out.writeInt(column.type().oid).writeShort(column.type().length).writeInt(-1);
      out.writeShort(binary.test(i) ? 1 : 0);
    }
    Messages.end(out, start);
  }

  private void write(ByteBuf out, R row, IntPredicate binary) {
    int start = Messages.begin(out, ServerMessage.DATA_ROW);
    out.writeShort(columns.size());
    for (int i = 0; i < columns.size(); i++) {
      Column<R> column = columns.get(i);
      Object value = column.value().apply(row);
      int length = out.writerIndex();
      out.writeInt(-1);
      if (value != null) {
        column.type().write(out, value, binary.test(i));
        out.setInt(length, out.writerIndex() - length - 4);
      }
    }
    Messages.end(out, start);
  }
}
