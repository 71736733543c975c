package dev.carpool.sql;

/** Analyzes SQL texts. Belongs to one event loop. */
public final class Analyzer {
  /** Returns what the text names and may do. */
  public Analysis analyze(byte[] text, int offset, int length, Dialect dialect) {
    return new Analysis(Effects.UNKNOWN | Effects.UNSHAREABLE, "");
  }
}
