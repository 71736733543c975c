/** Asks PostgreSQL what the names in a statement can do. */
@NullMarked
package dev.carpool.catalog;

import org.jspecify.annotations.NullMarked;
