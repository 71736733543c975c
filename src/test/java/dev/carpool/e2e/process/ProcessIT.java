package dev.carpool.e2e.process;

import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.CarpoolProcess;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.Jdbc;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Subprocess;
import io.vertx.core.json.JsonObject;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The built jar as a process: its output, its signals, its config file and its exit status. */
class ProcessIT {
  @TempDir Path dir;

  @Test
  void printsItsVersionAndNothingElse() {
    assertThat(Subprocess.run(CarpoolProcess.command("--version"), Map.of()).orThrow())
        .matches("Carpool \\d+\\.\\d+\\.\\S+\n");
  }

  @Test
  void aPortInUseIsStatusTwoWithTheAddress() throws IOException {
    try (var taken = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      var result =
          Subprocess.run(
              CarpoolProcess.command("--http-port=0", "--listen-port=" + taken.getLocalPort()),
              Map.of());
      assertThat(result.status()).isEqualTo(2);
      assertThat(result.output())
          .contains("carpool: ", ":" + taken.getLocalPort())
          .doesNotContain("\tat ");
    }
  }

  @Test
  void reloadsWithoutDisturbingAClient() throws Exception {
    Path file = Files.writeString(dir.resolve("carpool.yaml"), "max_pool_size: 2");
    try (Database db = Postgres.shared().createDatabase();
        var pooler = CarpoolProcess.start(Postgres.shared(), "--config", file.toString());
        Connection client = db.via(pooler.port()).connect()) {
      String backend = Jdbc.query(client, "select pg_backend_pid() + 0");

      Files.writeString(file, "{poolers: 3, databases: {alias: {name: " + db.name() + "}}}");
      eventually().until(() -> pooler.log().contains("configuration reloaded"));
      assertThat(pooler.log()).contains("need a restart and keep their running value: poolers");
      Database alias = db.via(pooler.port()).named("alias");
      assertThat(alias.query("select current_database()")).isEqualTo(db.name());

      Files.writeString(file, "");
      eventually().until(() -> pooler.log().contains("the file has no settings"));
      assertThat(alias.query("select current_database()")).isEqualTo(db.name());

      // The file is as it was, so only the signal can cause a second refusal.
      Subprocess.run(List.of("sh", "-c", "kill -HUP " + pooler.process().pid()), Map.of())
          .orThrow();
      eventually()
          .until(
              () ->
                  pooler.log().lines().filter(line -> line.contains("reload refused")).count()
                      == 2);
      assertThat(Jdbc.query(client, "select count(*) from pg_stat_activity where pid = " + backend))
          .isEqualTo("1");
    }
  }

  @Test
  void sigtermLetsATransactionFinishAndExitsZero() throws Exception {
    try (Database db = Postgres.shared().createDatabase();
        var pooler =
            CarpoolProcess.start(
                Map.of("CARPOOL_LOG_FORMAT", "json", "CARPOOL_PORT", "tcp://10.0.0.1:6432"),
                List.of("--backend", Postgres.shared().address()));
        Connection busy = db.via(pooler.port()).connect()) {
      db.execute("create table t (n int)");
      Jdbc.execute(busy, "begin", "insert into t values (1)");

      pooler.process().destroy();
      eventually().until(() -> pooler.log().contains("SIGTERM"));
      Jdbc.execute(busy, "insert into t values (2)", "commit");
      busy.close();

      assertThat(pooler.process().waitFor(60, TimeUnit.SECONDS)).isTrue();
      assertThat(pooler.process().exitValue()).isZero();
      assertThat(db.query("select sum(n) from t")).isEqualTo("3");
      // A warning from the JVM or a library would not parse, or would have another level.
      assertThat(pooler.log().lines().map(JsonObject::new))
          .allMatch(line -> line.getString("level").equals("INFO"))
          .last()
          .matches(line -> line.getString("message").equals("stopped"));
    }
  }
}
