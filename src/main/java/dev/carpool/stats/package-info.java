/** Counters, histograms and close reasons. */
@NullMarked
package dev.carpool.stats;

import org.jspecify.annotations.NullMarked;
