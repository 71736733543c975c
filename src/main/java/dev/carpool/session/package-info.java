/** All of a client that outlives a transaction, as data. */
@NullMarked
package dev.carpool.session;

import org.jspecify.annotations.NullMarked;
