package dev.carpool.admin.console;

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

/** The database that operators connect to. Safe on any event loop. */
public final class Console {
  private final Context admin;
  private final ConsoleParser commands;

  /** Makes a console whose commands run on the given context, which owns the monitor. */
  public Console(Context admin, Control control, Monitor monitor, String version) {
    this.admin = admin;
    this.commands = new ConsoleParser(control, monitor, version);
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
    ByteBuf out = channel.alloc().buffer();
    ConsoleParser.PARAMETERS.forEach((name, value) -> Messages.parameterStatus(out, name, value));
    // Some drivers insist on a key. This one cancels nothing.
    int start = Messages.begin(out, 'K');
    Messages.end(out.writeLong(0), start);
    Messages.readyForQuery(out, 'I');
    channel.writeAndFlush(out).addListener(ChannelFutureListener.CLOSE_ON_FAILURE);
    ConsoleHandler handler = new ConsoleHandler(channel, admin, commands, user);
    channel.pipeline().addLast(handler);
    handler.received(unread);
  }
}
