/** Frames, messages, SQLSTATEs and the queue of expected replies. */
@NullMarked
package dev.carpool.protocol;

import org.jspecify.annotations.NullMarked;
