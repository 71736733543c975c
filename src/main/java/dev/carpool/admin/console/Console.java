package dev.carpool.admin.console;

import dev.carpool.admin.monitor.Monitor;
import dev.carpool.admin.snapshot.Control;
import dev.carpool.protocol.Messages;
import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFutureListener;
import io.netty.channel.ChannelHandler;
import io.vertx.core.Context;

/** The database that operators connect to. Safe on any event loop. */
public final class Console {
  private final Context admin;
  private final Commands commands;

  /** Makes a console whose commands run on the given context, which owns the monitor. */
  public Console(Context admin, Control control, Monitor monitor, String version) {
    this.admin = admin;
    this.commands = new Commands(control, monitor, version);
  }

  /** Whether a client that asks for this database means the console. */
  public static boolean isConsole(String database) {
    return database.equals("carpool") || database.equals("pgbouncer");
  }

  /**
   * Takes over a client that has been sent AuthenticationOk, on that client's event loop.
   *
   * @return the handler for the end of the channel's pipeline
   */
  public ChannelHandler open(Channel channel, String user) {
    ByteBuf out = channel.alloc().buffer();
    Commands.PARAMETERS.forEach((name, value) -> Messages.parameterStatus(out, name, value));
    // Some drivers insist on a key. This one cancels nothing.
    int start = Messages.begin(out, 'K');
    Messages.end(out.writeLong(0), start);
    Messages.readyForQuery(out, 'I');
    channel.writeAndFlush(out).addListener(ChannelFutureListener.CLOSE_ON_FAILURE);
    return new ConsoleHandler(channel, admin, commands, user);
  }
}
