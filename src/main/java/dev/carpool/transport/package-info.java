/** Sockets: listening, dialling, TLS, the PROXY protocol, output buffers and takeovers. */
@NullMarked
package dev.carpool.transport;

import org.jspecify.annotations.NullMarked;
