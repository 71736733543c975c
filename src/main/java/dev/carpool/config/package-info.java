/** The table of settings, the immutable records made from it, and loading. */
@NullMarked
package dev.carpool.config;

import org.jspecify.annotations.NullMarked;
