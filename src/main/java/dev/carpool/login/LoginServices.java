package dev.carpool.login;

import dev.carpool.auth.Hashing;
import dev.carpool.connect.ServerLogin;
import dev.carpool.transport.Transports;
import io.vertx.core.Context;

/** What one pooler's logins share. Owned by its event loop. */
record LoginServices(
    Context context,
    LoginTarget target,
    Throttle throttle,
    HandshakeLimiter handshakes,
    Hashing hashing,
    AuthQuery authQuery,
    Versions versions,
    RefusalLog log) {

  static LoginServices on(Context context, LoginTarget target, ServerLogin serverLogin) {
    return new LoginServices(
        context,
        target,
        new Throttle(target, Transports.eventLoop(context)),
        new HandshakeLimiter(Transports.eventLoop(context)),
        new Hashing(context),
        new AuthQuery(context, target),
        new Versions(context, serverLogin),
        new RefusalLog());
  }
}
