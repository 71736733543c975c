/** A client connection: login, relay and cancel. */
@NullMarked
package dev.carpool.frontend;

import org.jspecify.annotations.NullMarked;
