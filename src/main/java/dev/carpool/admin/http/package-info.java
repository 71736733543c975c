/** The HTTP server: metrics, probes and the dashboard. */
@NullMarked
package dev.carpool.admin.http;

import org.jspecify.annotations.NullMarked;
