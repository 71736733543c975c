package dev.carpool.pooler;

import dev.carpool.admin.console.Console;
import dev.carpool.backend.LoginResult;
import dev.carpool.config.Config;
import dev.carpool.config.PoolConfig;
import dev.carpool.connect.ConnectAttempt;
import dev.carpool.connect.ServerLogin;
import dev.carpool.login.Admitted;
import dev.carpool.login.Login;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.transport.Transports;
import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import io.vertx.core.Future;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Admits one pooler's console clients. Belongs to its event loop. */
final class ConsoleGate {
  private static final int MAX_CLIENTS = 100;
  private static final Map<String, String> STARTUP =
      Map.of("application_name", "carpool: console login check");

  private final Console console;
  private final ServerLogin serverLogin;
  private final Set<Channel> clients = new HashSet<>();
  private Future<?> lastCheck = Future.succeededFuture();
  private int checking;

  ConsoleGate(ServerLogin serverLogin, Console console) {
    this.console = console;
    this.serverLogin = serverLogin;
  }

  Future<Admitted> admit(Login login, Config config) {
    // Such a client may have passed a rule for replication, which says nothing about the console.
    if (login.replication() != null) {
      return Future.failedFuture(
          PgError.fatal(
              SqlState.FEATURE_NOT_SUPPORTED,
              "this database is Carpool's console, which takes no replication connection"));
    }
    if (!Console.mayUse(login.user(), config)) {
      return Future.failedFuture(Console.notListed(login.user()));
    }
    if (clients.size() + checking >= MAX_CLIENTS) {
      return Future.failedFuture(
          PgError.fatal(
              SqlState.TOO_MANY_CONNECTIONS,
              "too many console clients (the limit is " + MAX_CLIENTS + ")"));
    }
    if (!login.provenByBackend()) {
      return Future.succeededFuture(admitted(login.user()));
    }
    // One at a time, so that guesses at a password cannot fill PostgreSQL's slots.
    checking++;
    PoolConfig pool = config.pool(login.database(), login.user());
    Future<Void> check = lastCheck.transform(previous -> prove(login, pool));
    lastCheck = check;
    return check.andThen(done -> checking--).map(admitted(login.user()));
  }

  /** Disconnects every console client. */
  void close() {
    for (Channel channel : List.copyOf(clients)) {
      ByteBuf out = channel.alloc().buffer();
      PgError.fatal(SqlState.ADMIN_SHUTDOWN, "terminating connection because Carpool is stopping")
          .write(out);
      Transports.closeAfter(channel, out);
    }
  }

  /**
   * Has PostgreSQL check the password. This takes no slot under the cap, so that an operator gets
   * in when the cap is the trouble.
   */
  private Future<Void> prove(Login login, PoolConfig pool) {
    String database =
        pool.backendDatabase().equals(login.database()) ? "postgres" : pool.backendDatabase();
    return ConnectAttempt.firstHost(
            pool.backend().hosts(),
            host ->
                serverLogin.open(
                    host, pool.backend(), database, login.user(), login.credential(), STARTUP),
            failure -> !PgError.from(failure).sqlState().startsWith("28"))
        .compose(ConsoleGate::conclude);
  }

  private static Future<Void> conclude(LoginResult session) {
    ByteBuf terminate = session.channel().alloc().buffer();
    Messages.empty(terminate, ClientMessage.TERMINATE);
    Transports.closeAfter(session.channel(), terminate);
    return session.passwordChecked()
        ? Future.succeededFuture()
        : Future.failedFuture(
            PgError.fatal(
                    SqlState.INVALID_AUTHORIZATION,
                    "PostgreSQL did not check the password, so it does not open the console")
                .withHint(
                    "Make pg_hba.conf ask Carpool's address for a password, or set auth_file."));
  }

  private Admitted admitted(String user) {
    return new Admitted() {
      @Override
      public void start(Channel channel, ByteBuf unread) {
        clients.add(channel);
        var unused = channel.closeFuture().addListener(closed -> clients.remove(channel));
        console.serve(channel, user, unread);
      }

      @Override
      public void abandon() {}
    };
  }
}
