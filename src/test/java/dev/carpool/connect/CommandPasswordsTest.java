package dev.carpool.connect;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.auth.Credential;
import dev.carpool.config.BackendConfig;
import dev.carpool.config.Config;
import dev.carpool.config.PasswordCommand;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Postgres;
import dev.carpool.protocol.PgError;
import dev.carpool.transport.Transports;
import io.vertx.core.Context;
import io.vertx.core.Vertx;
import io.vertx.core.VertxOptions;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The table of a command's passwords, made small enough to fill. */
class CommandPasswordsTest {
  @AutoClose private final Database direct = Postgres.shared().createDatabase();
  private final Config config = EmbeddedCarpool.config(direct);
  private final Vertx vertx = Transports.builder(config, new VertxOptions()).build();
  private final Context context = vertx.getOrCreateContext();
  @TempDir Path directory;

  @AfterEach
  void stop() {
    vertx.close().await();
  }

  @Test
  void namesThatAreNoRolesNeitherKeepARoleOutNorDisplaceIt() throws IOException {
    CommandPasswords.shared(vertx, 2);
    assertThat(List.of("no1", "no2").stream().map(this::logIn)).containsOnly("28P01");
    assertThat(logIn(direct.user())).isEqualTo("admitted");
    assertThat(List.of("no3", "no4", "no5").stream().map(this::logIn)).containsOnly("28P01");
    assertThat(logIn(direct.user())).isEqualTo("admitted");
    assertThat(Files.readAllLines(directory.resolve("runs"))).containsOnlyOnce(direct.user());
  }

  @Test
  void aTableFullOfAcceptedPasswordsTakesNoMore() {
    CommandPasswords.shared(vertx, 1);
    assertThat(logIn(direct.user())).isEqualTo("admitted");
    assertThat(logIn("other")).isEqualTo(PasswordRun.FAILED);
  }

  private String logIn(String user) {
    String script = "echo $PGUSER >> " + directory.resolve("runs") + "; echo " + direct.password();
    var command =
        new Credential.Command(
            new PasswordCommand(List.of("sh", "-c", script), Duration.ofMinutes(5)));
    BackendConfig backend = config.backend();
    return Transports.on(
            context,
            () ->
                new ServerLogin(context)
                    .open(backend.hosts().get(0), backend, direct.name(), user, command, Map.of())
                    .map(session -> session.channel().close()))
        .map("admitted")
        .otherwise(failure -> PgError.from(failure).sqlState())
        .await();
  }
}
