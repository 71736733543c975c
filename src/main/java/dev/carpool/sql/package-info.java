/** Lexes a statement's bytes and says what it names and what it may do. */
@NullMarked
package dev.carpool.sql;

import org.jspecify.annotations.NullMarked;
