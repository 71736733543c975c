/** Sets up Logback. */
@NullMarked
package dev.carpool.logging;

import org.jspecify.annotations.NullMarked;
