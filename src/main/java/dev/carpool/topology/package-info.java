/** Which host is the primary, how late the standbys are, and the shared cap. No I/O. */
@NullMarked
package dev.carpool.topology;

import org.jspecify.annotations.NullMarked;
