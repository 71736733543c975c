package dev.carpool.e2e.process;

import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.CarpoolProcess;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.Http;
import dev.carpool.fixture.Postgres;
import java.io.IOException;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import org.junit.jupiter.api.Test;

/** The jar as it is shipped. */
class FatJarIT {
  @Test
  void runsFromStartToStopWithNoJvmFlagsAndNoWarnings() throws InterruptedException {
    try (Database database = Postgres.shared().createDatabase();
        CarpoolProcess carpool = CarpoolProcess.start(database.server(), "--poolers=2")) {
      assertThat(database.via(carpool.port()).query("SELECT 6 * 7")).isEqualTo("42");
      // A library may warn only when its periodic work comes round again.
      eventually()
          .ignoreExceptionsInstanceOf(AssertionError.class)
          .until(
              () ->
                  Http.get(carpool.httpPort(), "/metrics")
                          .sum("carpool_event_loop_lag_seconds_count")
                      >= 6);
      // The log is written by a thread of its own, and is complete only at the exit.
      carpool.process().destroy();
      assertThat(carpool.process().waitFor()).isZero();
      assertThat(carpool.log())
          .isNotBlank()
          .doesNotContain(Postgres.PASSWORD)
          .doesNotContainIgnoringCase("warn", "error", "slf4j");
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
