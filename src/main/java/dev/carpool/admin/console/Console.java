package dev.carpool.admin.console;

import dev.carpool.admin.console.ConsoleCommand.Act;
import dev.carpool.admin.monitor.Monitor;
import dev.carpool.admin.snapshot.Control;
import dev.carpool.config.Config;
import dev.carpool.config.Settings;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFutureListener;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.Promise;

/** The database that operators connect to. Safe on any event loop. */
public final class Console {
  private final Context admin;
  private final Control control;
  private final ConsoleParser parser;

  /** Makes a console whose commands run on the given context, which owns the monitor. */
  public Console(Context admin, Control control, Monitor monitor, String version) {
    this.admin = admin;
    this.control = control;
    this.parser = new ConsoleParser(control, monitor, version);
  }

  /** Whether a client that asks for this database means the console. */
  public static boolean isConsole(String database) {
    return Config.CONSOLE_NAMES.contains(database);
  }

  /** Whether the user is in admin_users or stats_users. */
  public static boolean mayUse(String user, Config config) {
    return config.get(Settings.ADMIN_USERS).contains(user)
        || config.get(Settings.STATS_USERS).contains(user);
  }

  /** The refusal for any other user. */
  public static PgError notListed(String user) {
    return PgError.fatal(
        SqlState.INSUFFICIENT_PRIVILEGE,
        "this database is Carpool's console, and user \""
            + user
            + "\" is in neither admin_users nor stats_users");
  }

  /**
   * Takes over a client that has been sent AuthenticationOk, on that client's event loop.
   *
   * @param unread what the client has sent since, which this releases
   */
  public void serve(Channel channel, String user, ByteBuf unread) {
    // Some drivers insist on a key. This one cancels nothing.
    channel
        .writeAndFlush(
            Messages.greeting(channel.alloc().buffer(), ConsoleParser.PARAMETERS, new byte[8]))
        .addListener(ChannelFutureListener.CLOSE_ON_FAILURE);
    ConsoleSession session =
        new ConsoleSession(
            parser, user, command -> authorize(user, command), out -> send(channel, out));
    ConsoleHandler handler = new ConsoleHandler(channel, admin, session);
    channel.pipeline().addLast(handler);
    handler.received(unread);
  }

  /** Checked for each statement, so that a reload takes a right away at once. */
  private void authorize(String user, ConsoleCommand command) {
    Config config = control.config();
    if (!mayUse(user, config)) {
      throw notListed(user);
    }
    if (command instanceof Act act && !config.get(Settings.ADMIN_USERS).contains(user)) {
      throw PgError.error(SqlState.INSUFFICIENT_PRIVILEGE, act.verb() + " is only for admin_users");
    }
  }

  private Future<?> send(Channel channel, ByteBuf bytes) {
    Promise<Void> written = Promise.promise();
    channel
        .writeAndFlush(bytes)
        .addListener(
            result -> admin.runOnContext(unused -> written.complete(null, result.cause())));
    return written.future();
  }
}
