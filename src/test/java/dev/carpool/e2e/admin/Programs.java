package dev.carpool.e2e.admin;

import static org.junit.jupiter.api.Assumptions.abort;

import dev.carpool.fixture.Subprocess;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** Other people's programs, from the PATH. A test that needs a missing one is skipped. */
public final class Programs {
  private Programs() {}

  static String find(String... names) {
    return Stream.of(System.getenv("PATH").split(File.pathSeparator, -1))
        .flatMap(directory -> Stream.of(names).map(name -> Path.of(directory, name)))
        .filter(Files::isExecutable)
        .map(Path::toString)
        .findFirst()
        .orElseGet(() -> abort(names[0] + " is not on the PATH"));
  }

  /** Throws with promtool's complaints, if it has any. */
  public static void checkMetrics(String exposition, Path directory) throws IOException {
    Path file = Files.writeString(directory.resolve("metrics.txt"), exposition);
    Subprocess.run(
            List.of("sh", "-c", "\"$0\" check metrics < \"$1\"", find("promtool"), file.toString()),
            Map.of())
        .orThrow();
  }
}
