/** The console database: PgBouncer's commands over the PostgreSQL protocol. */
@NullMarked
package dev.carpool.admin.console;

import org.jspecify.annotations.NullMarked;
