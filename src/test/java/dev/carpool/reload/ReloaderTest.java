package dev.carpool.reload;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import dev.carpool.config.Config;
import dev.carpool.config.ConfigLoader;
import dev.carpool.config.Settings;
import io.vertx.core.Future;
import io.vertx.core.Vertx;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import org.jspecify.annotations.Nullable;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ReloaderTest {
  @TempDir Path dir;
  private final Vertx vertx = Vertx.vertx();
  private final List<String> loadedUsers = new CopyOnWriteArrayList<>();
  private Reloader reloader;

  @AfterEach
  void close() {
    reloader.close();
    vertx.close().await();
  }

  @Test
  void followsAConfigMapSwap() throws IOException {
    publish("v1", "max_pool_size: 1");
    watch(Files.createSymbolicLink(dir.resolve("c.yaml"), Path.of("..data/c.yaml")), Map.of());
    publish("v2", "max_pool_size: 2");
    await().until(() -> poolSize() == 2);
    publish("v3", "max_pool_size: 3");
    await().until(() -> reloader.status().succeeded() == 2);
    assertThat(poolSize()).isEqualTo(3);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "",
        "max_pool_sise: 2",
        "max_pool_size: [",
        "max_pool_size: 2\nauth_file: missing"
      })
  void aBadFileChangesNothingUntilItIsMended(String bad) throws IOException {
    watch(write("c.yaml", "max_pool_size: 1"), Map.of());
    write("c.yaml", bad);
    await().until(() -> reloader.status().lastFailed());
    assertThat(poolSize()).isEqualTo(1);
    write("c.yaml", "max_pool_size: 3");
    await().until(() -> !reloader.status().lastFailed());
    assertThat(poolSize()).isEqualTo(3);
    assertThat(reloader.status().failed()).isEqualTo(1);
  }

  @Test
  void aDeletedFileChangesNothing() throws IOException {
    Path file = write("c.yaml", "max_pool_size: 1");
    watch(file, Map.of());
    Files.delete(file);
    await().until(() -> reloader.status().lastFailed());
    assertThatThrownBy(() -> reloader.reloadNow().await()).hasMessage(file + ": no such file");
    assertThat(poolSize()).isEqualTo(1);
  }

  @Test
  void triesAgainWhenAMissingFileArrives() throws IOException {
    watch(write("c.yaml", "max_pool_size: 1"), Map.of());
    write("c.yaml", "max_pool_size: 2\nauth_file: users");
    await().until(() -> reloader.status().lastFailed());
    write("users", "late");
    await().until(() -> poolSize() == 2);
  }

  @Test
  void watchesTheFilesThatHbaRulesName() throws IOException {
    write("staff", "ann");
    watch(null, Map.of("CARPOOL_HBA_FILE", write("hba", "local all @staff trust").toString()));
    write("staff", "bob");
    await().until(() -> reloader.status().succeeded() == 1);
  }

  @Test
  void watchesNamedFilesWithoutAConfigFile() throws IOException {
    watch(null, Map.of("CARPOOL_AUTH_FILE", write("users", "old").toString()));
    write("users", "new");
    await().until(() -> loadedUsers.contains("new"));
  }

  @Test
  void reloadNowAppliesAtOnceAndNamesKeysThatNeedARestart() throws IOException {
    watch(write("c.yaml", "max_pool_size: 1"), Map.of("CARPOOL_MAX_POOLS", "7"));
    write("c.yaml", "{max_pool_size: 2, listen_port: 1, max_pools: 8}");
    reloader.reloadNow().await();
    assertThat(poolSize()).isEqualTo(2);
    assertThat(reloader.config().get(Settings.LISTEN_PORT)).isEqualTo(6432);
    assertThat(reloader.config().get(Settings.MAX_POOLS)).isEqualTo(7);
    assertThat(reloader.status().needRestart()).containsExactly("listen_port");
  }

  private void watch(@Nullable Path file, Map<String, String> environment) {
    reloader = new Reloader(new ConfigLoader(file, environment, Map.of()));
    reloader.watch(vertx, Duration.ofMillis(10), this::apply);
  }

  private Future<Void> apply(Config config) {
    return vertx.executeBlocking(
        () -> {
          for (Path file : config.files()) {
            loadedUsers.add(Files.readString(file));
          }
          return null;
        });
  }

  private int poolSize() {
    return reloader.config().get(Settings.MAX_POOL_SIZE);
  }

  private Path write(String name, String text) throws IOException {
    return Files.move(
        Files.writeString(dir.resolve("tmp"), text),
        dir.resolve(name),
        StandardCopyOption.ATOMIC_MOVE);
  }

  /** Does what the kubelet does: writes a new directory and renames a link to it. */
  private void publish(String version, String text) throws IOException {
    Files.writeString(Files.createDirectory(dir.resolve(version)).resolve("c.yaml"), text);
    Files.move(
        Files.createSymbolicLink(dir.resolve("..data_tmp"), Path.of(version)),
        dir.resolve("..data"),
        StandardCopyOption.ATOMIC_MOVE);
  }
}
