/** One client's settings, statements and pins, as data. */
@NullMarked
package dev.carpool.session;

import org.jspecify.annotations.NullMarked;
