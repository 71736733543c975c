/** The verticle that serves operators: metrics, probes, the dashboard and the console. */
@NullMarked
package dev.carpool.admin;

import org.jspecify.annotations.NullMarked;
