package dev.carpool.admin.console;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.carpool.admin.console.ConsoleCommand.Act;
import dev.carpool.admin.console.ConsoleCommand.Courtesy;
import dev.carpool.admin.console.ConsoleCommand.Deallocate;
import dev.carpool.admin.console.ConsoleCommand.Show;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.SqlState;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.vertx.core.Future;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.IntPredicate;
import org.jspecify.annotations.Nullable;

/**
 * The simple and extended query protocols for one console client. Admin event loop only, one
 * message at a time. Its buffers are on the heap, so nobody needs to release them.
 */
final class ConsoleSession {
  private static final int MAX_STATEMENTS = 256;

  /** Few, since a suspended portal keeps its whole report. */
  private static final int MAX_PORTALS = 16;

  private static final String INVALID_CURSOR_NAME = "34000";

  /** What a Describe or Close names, if not a portal. */
  private static final byte STATEMENT = 'S';

  /** A statement that is ready to run, or part of the way through its rows. */
  private static final class Portal {
    final ConsoleCommand statement;
    final IntPredicate binary;
    @Nullable Future<Iterator<Consumer<ByteBuf>>> rows;

    Portal(ConsoleCommand statement, IntPredicate binary) {
      this.statement = statement;
      this.binary = binary;
    }
  }

  private final ConsoleParser parser;
  private final String user;
  private final Consumer<ConsoleCommand> authorize;
  private final Function<ByteBuf, Future<?>> send;
  private final Map<String, ConsoleCommand> statements = new HashMap<>();
  private final Map<String, Portal> portals = new HashMap<>();
  private ByteBuf out = Unpooled.buffer();
  private boolean inTransaction;
  private boolean skipping;

  /** Makes a session; {@code send} completes on the admin event loop once its buffer is written. */
  ConsoleSession(
      ConsoleParser parser,
      String user,
      Consumer<ConsoleCommand> authorize,
      Function<ByteBuf, Future<?>> send) {
    this.parser = parser;
    this.user = user;
    this.authorize = authorize;
    this.send = send;
  }

  /** Answers a message. Completes once the answer is written; fails if the connection must end. */
  Future<?> handle(byte type, ByteBuf body) {
    if (skipping && type != ClientMessage.SYNC) {
      return Future.succeededFuture();
    }
    return Future.succeededFuture()
        .compose(unused -> dispatch(type, body).mapEmpty())
        .recover(failure -> report(type, failure))
        .onSuccess(
            unused -> {
              if (type == ClientMessage.QUERY || type == ClientMessage.SYNC) {
                ready();
              }
            })
        .eventually(this::flush);
  }

  private Future<?> flush() {
    ByteBuf full = out;
    out = Unpooled.buffer();
    return send.apply(full);
  }

  private void ready() {
    skipping = false;
    if (!inTransaction) {
      portals.clear();
    }
    Messages.readyForQuery(
        out, inTransaction ? ServerMessage.IN_TRANSACTION : ServerMessage.NO_TRANSACTION);
  }

  private Future<Object> report(byte type, Throwable failure) {
    PgError error;
    if (failure instanceof PgError known) {
      error = known;
    } else if (failure instanceof IndexOutOfBoundsException) {
      error = PgError.violation("insufficient data left in message");
    } else {
      error = PgError.error(SqlState.INTERNAL_ERROR, String.valueOf(failure.getMessage()));
    }
    error.write(out);
    skipping = type != ClientMessage.QUERY;
    return error.isFatal() ? Future.failedFuture(error) : Future.succeededFuture();
  }

  private Future<?> dispatch(byte type, ByteBuf body) {
    switch (type) {
      case ClientMessage.QUERY -> {
        return query(parser.parse(string(body)));
      }
      case ClientMessage.EXECUTE -> {
        return execute(portal(string(body)), body.readInt());
      }
      case ClientMessage.PARSE -> parse(string(body), string(body));
      case ClientMessage.BIND -> bind(body);
      case ClientMessage.DESCRIBE -> describe(body.readByte(), string(body));
      case ClientMessage.CLOSE -> {
        (body.readByte() == STATEMENT ? statements : portals).remove(string(body));
        Messages.empty(out, ServerMessage.CLOSE_COMPLETE);
      }
      case ClientMessage.SYNC, ClientMessage.FLUSH -> {}
      default -> throw PgError.violation("the console does not take message type " + (type & 0xff));
    }
    return Future.succeededFuture();
  }

  private Future<?> query(List<ConsoleCommand> parsed) {
    Future<?> done = Future.succeededFuture();
    for (ConsoleCommand statement : parsed) {
      // Sending each result before the next is made bounds what a slow reader leaves here.
      done =
          done.compose(unused -> flush().mapEmpty())
              .compose(
                  unused -> {
                    if (statement instanceof Show show) {
                      show.report().describe(out, ConsoleSession::neverBinary);
                    }
                    return execute(new Portal(statement, ConsoleSession::neverBinary), 0)
                        .mapEmpty();
                  });
    }
    return done;
  }

  private void parse(String name, String query) {
    List<ConsoleCommand> parsed = parser.parse(query);
    if (parsed.size() > 1) {
      throw PgError.error(
          SqlState.SYNTAX_ERROR, "cannot insert multiple commands into a prepared statement");
    }
    keep(statements, MAX_STATEMENTS, name, parsed.get(0));
    Messages.empty(out, ServerMessage.PARSE_COMPLETE);
  }

  private void bind(ByteBuf body) {
    String portal = string(body);
    ConsoleCommand statement = statement(string(body));
    body.skipBytes(2 * body.readUnsignedShort());
    if (body.readUnsignedShort() != 0) {
      throw PgError.error(SqlState.PROTOCOL_VIOLATION, "console commands take no parameters");
    }
    int formats = body.readUnsignedShort();
    if (formats > 1
        && statement instanceof Show show
        && formats != show.report().columns().size()) {
      throw PgError.error(
          SqlState.PROTOCOL_VIOLATION, "bind message has the wrong number of result formats");
    }
    boolean[] binary = new boolean[formats];
    for (int i = 0; i < formats; i++) {
      binary[i] = body.readShort() == 1;
    }
    keep(
        portals,
        MAX_PORTALS,
        portal,
        new Portal(statement, i -> formats > 0 && binary[formats == 1 ? 0 : i]));
    Messages.empty(out, ServerMessage.BIND_COMPLETE);
  }

  private void describe(byte kind, String name) {
    Portal portal =
        kind == STATEMENT ? new Portal(statement(name), ConsoleSession::neverBinary) : portal(name);
    if (kind == STATEMENT) {
      int start = Messages.begin(out, ServerMessage.PARAMETER_DESCRIPTION);
      Messages.end(out.writeShort(0), start);
    }
    if (portal.statement instanceof Show show) {
      show.report().describe(out, portal.binary);
    } else {
      Messages.empty(out, ServerMessage.NO_DATA);
    }
  }

  private Future<?> execute(Portal portal, int maxRows) {
    ConsoleCommand statement = portal.statement;
    authorize.accept(statement);
    if (statement instanceof Show show) {
      if (portal.rows == null) {
        portal.rows = show.report().rows(portal.binary);
      }
      return portal.rows.onSuccess(rows -> fetch(rows, maxRows));
    } else if (statement instanceof Act act) {
      return parser
          .run(user, act)
          .onSuccess(
              warning -> {
                warning.ifPresent(this::warn);
                Messages.text(out, ServerMessage.COMMAND_COMPLETE, act.verb());
              });
    } else if (statement instanceof Courtesy courtesy) {
      String tag = courtesy.tag();
      inTransaction =
          tag.equals("BEGIN")
              || (inTransaction && !tag.equals("COMMIT") && !tag.equals("ROLLBACK"));
      Messages.text(out, ServerMessage.COMMAND_COMPLETE, tag);
    } else if (statement instanceof Deallocate deallocate) {
      statements
          .keySet()
          .removeIf(name -> deallocate.name() == null || name.equals(deallocate.name()));
      Messages.text(out, ServerMessage.COMMAND_COMPLETE, deallocate.tag());
    } else {
      Messages.empty(out, ServerMessage.EMPTY_QUERY);
    }
    return Future.succeededFuture();
  }

  private void fetch(Iterator<Consumer<ByteBuf>> rows, int maxRows) {
    for (int sent = 0; rows.hasNext() && (maxRows <= 0 || sent < maxRows); sent++) {
      rows.next().accept(out);
    }
    if (rows.hasNext()) {
      Messages.empty(out, ServerMessage.PORTAL_SUSPENDED);
    } else {
      Messages.text(out, ServerMessage.COMMAND_COMPLETE, "SHOW");
    }
  }

  private void warn(String message) {
    int start = out.writerIndex();
    PgError.error("01000", message).with('S', "WARNING").with('V', "WARNING").write(out);
    out.setByte(start, ServerMessage.NOTICE);
  }

  private ConsoleCommand statement(String name) {
    ConsoleCommand statement = statements.get(name);
    if (statement == null) {
      throw PgError.error(
          SqlState.INVALID_STATEMENT_NAME, "prepared statement \"" + name + "\" does not exist");
    }
    return statement;
  }

  private Portal portal(String name) {
    Portal portal = portals.get(name);
    if (portal == null) {
      throw PgError.error(INVALID_CURSOR_NAME, "portal \"" + name + "\" does not exist");
    }
    return portal;
  }

  private static <T> void keep(Map<String, T> named, int limit, String name, T value) {
    if (named.size() >= limit && !named.containsKey(name)) {
      throw PgError.error(
          SqlState.PROGRAM_LIMIT_EXCEEDED,
          "the console keeps at most " + limit + " prepared statements or portals");
    }
    named.put(name, value);
  }

  private static boolean neverBinary(int unusedColumn) {
    return false;
  }

  private static String string(ByteBuf body) {
    int length =
        Messages.stringEnd(body, body.readerIndex(), body.writerIndex()) - body.readerIndex();
    String text = body.readCharSequence(length, UTF_8).toString();
    body.skipBytes(1);
    return text;
  }
}
