/** All that one database and user has, and where each request goes. */
@NullMarked
package dev.carpool.routing;

import org.jspecify.annotations.NullMarked;
