/** Lends server connections within limits, with no I/O and an injected clock. */
@NullMarked
package dev.carpool.pool;

import org.jspecify.annotations.NullMarked;
