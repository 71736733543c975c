package dev.carpool.login;

import dev.carpool.auth.Hashing;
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
    LargeLogins large,
    RefusalLog log) {}
