/** Takes a client from its first byte to an authenticated channel. */
@NullMarked
package dev.carpool.frontend.login;

import org.jspecify.annotations.NullMarked;
