/** Reads that run on a standby, and see just what the primary would show them. */
@NullMarked
package dev.carpool.standby;

import org.jspecify.annotations.NullMarked;
