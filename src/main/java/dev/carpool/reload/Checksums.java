package dev.carpool.reload;

import dev.carpool.auth.Hba;
import dev.carpool.config.Config;
import dev.carpool.config.ListenerConfig;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.zip.CRC32C;
import java.util.zip.CheckedInputStream;

/**
 * What some files held at one moment. Content is compared because times and sizes miss a swapped
 * link and two writes within one tick.
 */
record Checksums(Map<Path, Long> byFile) {
  private static final long UNREADABLE = -1;

  /** Reads the files that a configuration names, and those that its HBA files do. Blocks. */
  static Checksums of(Config config) {
    Set<Path> files = new HashSet<>(config.files());
    for (ListenerConfig listener : config.listeners()) {
      if (listener.hbaFile() != null) {
        files.addAll(Hba.listsOf(listener.hbaFile()));
      }
    }
    return of(files);
  }

  /** Reads every file. Blocks. */
  static Checksums of(Collection<Path> files) {
    Map<Path, Long> sums = new HashMap<>();
    files.forEach(file -> sums.put(file, sum(file)));
    return new Checksums(Map.copyOf(sums));
  }

  /** The same files as they are now. Blocks. */
  Checksums again() {
    return of(byFile.keySet());
  }

  private static long sum(Path file) {
    // Opening a pipe would wait for a writer.
    if (!Files.isRegularFile(file)) {
      return UNREADABLE;
    }
    try (CheckedInputStream in = new CheckedInputStream(Files.newInputStream(file), new CRC32C())) {
      in.transferTo(OutputStream.nullOutputStream());
      return in.getChecksum().getValue();
    } catch (IOException e) {
      // Whoever loads the file reports the reason.
      return UNREADABLE;
    }
  }
}
