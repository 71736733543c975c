/** The memory budget, and what gives way when it runs short. */
@NullMarked
package dev.carpool.memory;

import org.jspecify.annotations.NullMarked;
