/** One event loop: its clients and pools, and its messages on the event bus. */
@NullMarked
package dev.carpool.pooler;

import org.jspecify.annotations.NullMarked;
