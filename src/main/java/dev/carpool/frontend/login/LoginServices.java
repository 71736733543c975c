package dev.carpool.frontend.login;

import dev.carpool.auth.Hashing;
import dev.carpool.transport.Transports;
import io.vertx.core.Context;

/** What one pooler's logins share. Owned by its event loop. */
record LoginServices(
    Context context,
    Gate gate,
    Throttle throttle,
    Turns handshakes,
    Hashing hashing,
    AuthQuery authQuery,
    Versions versions,
    RefusalLog log) {

  static LoginServices on(Context context, Gate gate) {
    return new LoginServices(
        context,
        gate,
        new Throttle(gate, Transports.eventLoop(context)),
        new Turns(Transports.eventLoop(context)),
        new Hashing(context),
        new AuthQuery(context, gate),
        new Versions(context),
        new RefusalLog());
  }
}
