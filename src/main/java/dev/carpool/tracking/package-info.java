/** What a transaction left on its server connection, and how it is carried, pinned or reset. */
@NullMarked
package dev.carpool.tracking;

import org.jspecify.annotations.NullMarked;
