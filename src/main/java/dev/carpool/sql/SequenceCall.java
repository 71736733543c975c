package dev.carpool.sql;

/**
 * A call of currval or lastval outside any routine body. Offsets count bytes from the start of the
 * text.
 *
 * @param start where the name starts, or its pg_catalog qualifier
 * @param open where the opening parenthesis is
 * @param close where the closing parenthesis is
 */
public record SequenceCall(boolean lastval, int start, int open, int close) {}
