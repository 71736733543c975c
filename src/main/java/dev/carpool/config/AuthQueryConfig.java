package dev.carpool.config;

import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/**
 * How the secrets of one database's clients are looked up.
 *
 * @param database where the query runs, by the name that PostgreSQL knows
 */
public record AuthQueryConfig(
    String query, String user, String database, @Nullable Path passwordFile) {}
