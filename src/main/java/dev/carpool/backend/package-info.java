/** One open server connection. */
@NullMarked
package dev.carpool.backend;

import org.jspecify.annotations.NullMarked;
