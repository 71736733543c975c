package dev.carpool.config;

/**
 * A setting's value.
 *
 * @param text as it was typed
 * @param origin where it was typed: a file and line, a variable or a flag
 */
record Value<T>(T parsed, String text, String origin) {}
