package dev.carpool.sql;

/**
 * A statement that PostgreSQL refuses while others are connected to a database.
 *
 * @param database one char a byte, in the client's encoding
 * @param copies the database is only the template of a new one
 */
public record DatabaseCommand(String database, boolean copies) {}
