/** A server connection: login, restore and health. */
@NullMarked
package dev.carpool.backend;

import org.jspecify.annotations.NullMarked;
