/** Opens server connections: host, slot, login, login checks and role probes. */
@NullMarked
package dev.carpool.connect;

import org.jspecify.annotations.NullMarked;
