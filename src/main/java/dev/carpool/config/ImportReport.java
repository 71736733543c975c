package dev.carpool.config;

import dev.carpool.config.IniFile.Entry;
import java.util.LinkedHashSet;
import java.util.Set;

/** What an import has to say, by line. It quotes no value that could be a password. */
final class ImportReport {
  /** Differences in how the pooler is run or sized. */
  final Set<String> notes = new LinkedHashSet<>();

  /** Differences in who gets in, as whom, to where, or with which settings or encryption. */
  final Set<String> problems = new LinkedHashSet<>();

  void note(Entry entry, String text) {
    notes.add(entry.says(text));
  }

  void problem(Entry entry, String text) {
    problems.add(entry.says(text));
  }
}
