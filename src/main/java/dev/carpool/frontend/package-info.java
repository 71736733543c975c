/** A client that has logged in: its state, timeouts and cancel key. */
@NullMarked
package dev.carpool.frontend;

import org.jspecify.annotations.NullMarked;
