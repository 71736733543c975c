/** The command line, and the life of the process. */
@NullMarked
package dev.carpool.cli;

import org.jspecify.annotations.NullMarked;
