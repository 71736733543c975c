package dev.carpool.config;

/** The least severe events that are logged. */
public enum LogLevel {
  DEBUG,
  INFO,
  WARN,
  ERROR
}
