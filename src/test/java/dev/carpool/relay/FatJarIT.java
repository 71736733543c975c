package dev.carpool.relay;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Database;
import dev.carpool.fixture.PoolerProcess;
import dev.carpool.fixture.Postgres;
import java.io.IOException;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import org.junit.jupiter.api.Test;

/** The jar as it is shipped. */
class FatJarIT {
  @Test
  void servesAQueryWithNoJvmFlagsAndNoWarnings() {
    try (Database database = Postgres.shared().createDatabase();
        PoolerProcess carpool = PoolerProcess.start(database.server())) {
      assertThat(database.via(carpool.port()).query("SELECT 6 * 7")).isEqualTo("42");
      assertThat(carpool.log())
          .isNotBlank()
          .doesNotContain("WARN", "ERROR", "SLF4J", Postgres.PASSWORD);
    }
  }

  @Test
  void holdsNativeTransportsForBothProcessorsAndNothingOfTheTests() throws IOException {
    try (var jar = new JarFile("target/carpool.jar")) {
      assertThat(jar.stream().map(JarEntry::getName))
          .contains(
              "META-INF/native/libnetty_transport_native_epoll_x86_64.so",
              "META-INF/native/libnetty_transport_native_epoll_aarch_64.so")
          .noneMatch(
              name ->
                  name.matches(
                      "(dev/carpool/fixture|org/(junit|postgresql|testcontainers))/.*|.*\\.txz"));
    }
  }
}
