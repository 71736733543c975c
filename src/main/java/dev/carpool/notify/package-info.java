/** LISTEN for many clients on one server connection. */
@NullMarked
package dev.carpool.notify;

import org.jspecify.annotations.NullMarked;
