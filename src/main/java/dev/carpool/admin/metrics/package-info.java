/** The Prometheus registry and what Carpool puts in it. */
@NullMarked
package dev.carpool.admin.metrics;

import org.jspecify.annotations.NullMarked;
