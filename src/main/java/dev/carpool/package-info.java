/** Start-up, verticles, reload and shutdown. */
@NullMarked
package dev.carpool;

import org.jspecify.annotations.NullMarked;
