/** Sums the poolers' snapshots, keeps their recent history and derives sizing advice. */
@NullMarked
package dev.carpool.admin.monitor;

import org.jspecify.annotations.NullMarked;
