/** Reads from many clients in one batch on one server connection. */
@NullMarked
package dev.carpool.sharing;

import org.jspecify.annotations.NullMarked;
