import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.CompletableFuture;
import org.flywaydb.core.Flyway;
import org.flywaydb.database.postgresql.PostgreSQLConfigurationExtension;

final class WithFlyway {
  public static void main(String[] args) throws Exception {
    Path scripts = Files.createDirectory(Path.of("migrations"));
    Files.writeString(scripts.resolve("V1__table.sql"), "CREATE TABLE note (id int);");
    Files.writeString(
        scripts.resolve("V2__rows.sql"), "INSERT INTO note VALUES (1); SELECT pg_sleep(0.5);");
    Files.writeString(scripts.resolve("V3__column.sql"), "ALTER TABLE note ADD body text;");
    // Two applications start together, and the session lock lets only one run each migration.
    var rival = CompletableFuture.supplyAsync(() -> flyway().migrate().migrationsExecuted);
    System.out.println(flyway().migrate().migrationsExecuted + rival.get());
    Files.writeString(scripts.resolve("V4__index.sql"), "CREATE INDEX CONCURRENTLY ON note (id);");
    System.out.println(flyway().migrate().migrationsExecuted);
    for (var migration : flyway().info().all()) {
      System.out.println(migration.getScript() + " " + migration.getState());
    }
  }

  private static Flyway flyway() {
    var configuration = Flyway.configure();
    configuration
        .getConfigurationExtension(PostgreSQLConfigurationExtension.class)
        .setTransactionalLock(false);
    return configuration
        .dataSource(Modes.URL, Modes.USER, Modes.PASSWORD)
        .schemas("app")
        .locations("filesystem:migrations")
        .load();
  }
}
