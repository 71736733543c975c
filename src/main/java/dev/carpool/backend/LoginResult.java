package dev.carpool.backend;

import dev.carpool.config.HostPort;
import io.netty.channel.Channel;
import java.util.Map;

/**
 * A server connection that has just sent its first ReadyForQuery.
 *
 * @param parameters what ParameterStatus reported, as wire strings, in order
 * @param cancelKey the body of BackendKeyData
 * @param passwordChecked false if PostgreSQL let Carpool in without asking for a password
 * @param passwordInClear it asked for the password itself, and not for a proof of it
 */
@SuppressWarnings("ArrayRecordComponent")
public record LoginResult(
    Channel channel,
    HostPort address,
    Map<String, String> parameters,
    byte[] cancelKey,
    boolean passwordChecked,
    boolean passwordInClear) {}
