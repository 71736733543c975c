/** Keeps the running configuration in step with its files. */
@NullMarked
package dev.carpool.reload;

import org.jspecify.annotations.NullMarked;
