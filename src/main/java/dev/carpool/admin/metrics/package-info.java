/** What a Prometheus scrape shows. */
@NullMarked
package dev.carpool.admin.metrics;

import org.jspecify.annotations.NullMarked;
