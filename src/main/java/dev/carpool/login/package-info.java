/** Takes a client from its first byte to admission. */
@NullMarked
package dev.carpool.login;

import org.jspecify.annotations.NullMarked;
