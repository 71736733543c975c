package dev.carpool.login;

import dev.carpool.auth.Credential;
import java.net.SocketAddress;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * A client that has passed Carpool's own rules.
 *
 * @param user the role that it becomes, which may be a {@code backend_user}; text, as is {@code
 *     database}
 * @param parameters the settings asked for, as wire strings, in order, under lower-case names
 * @param replication the startup parameter's value, if this is a replication connection
 * @param minorVersion the protocol version agreed
 * @param credential what to log in to PostgreSQL with
 * @param provenByBackend true if Carpool has not checked the password, so PostgreSQL must
 * @param address the real client's, also behind a proxy
 */
public record Login(
    String user,
    String database,
    Map<String, String> parameters,
    @Nullable String replication,
    int minorVersion,
    Credential credential,
    boolean provenByBackend,
    SocketAddress address,
    boolean tls,
    String listener) {}
