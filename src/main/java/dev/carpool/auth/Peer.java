package dev.carpool.auth;

import java.net.InetAddress;
import java.security.cert.X509Certificate;
import org.jspecify.annotations.Nullable;

/**
 * What the rules know about a client before it has proved anything.
 *
 * @param address null on a Unix socket
 * @param certificate one that chains to the listener's CA, if the client showed it
 * @param physicalReplication whether it asks for a replication connection to no database
 */
public record Peer(
    String user,
    String database,
    @Nullable InetAddress address,
    boolean tls,
    @Nullable X509Certificate certificate,
    boolean physicalReplication) {}
