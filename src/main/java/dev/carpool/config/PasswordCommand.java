package dev.carpool.config;

import java.time.Duration;
import java.util.List;

/** A program that prints a password, with its arguments, and how often it is run. */
public record PasswordCommand(List<String> words, Duration refresh) {
  public PasswordCommand {
    words = List.copyOf(words);
  }

  /** An argument may be a secret. */
  @Override
  public String toString() {
    return "(command)";
  }
}
