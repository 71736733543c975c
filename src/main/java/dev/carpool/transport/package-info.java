/** Sockets: listening, dialling, TLS and the PROXY protocol. */
@NullMarked
package dev.carpool.transport;

import org.jspecify.annotations.NullMarked;
