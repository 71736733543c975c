/** Builds the parts of a running Carpool, and stops them. */
@NullMarked
package dev.carpool;

import org.jspecify.annotations.NullMarked;
