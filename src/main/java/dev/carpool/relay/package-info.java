/** One client's messages on one server connection. */
@NullMarked
package dev.carpool.relay;

import org.jspecify.annotations.NullMarked;
