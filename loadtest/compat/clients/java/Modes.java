import com.zaxxer.hikari.HikariDataSource;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;

/** What the Java clients have in common: where to connect, and the reads mode. */
final class Modes {
  static final String URL =
      "jdbc:postgresql://%s:%s/%s".formatted(env("PGHOST"), env("PGPORT"), env("PGDATABASE"));
  static final String USER = env("PGUSER");
  static final String PASSWORD = env("PGPASSWORD");

  interface Prices {
    int of(int id) throws Exception;
  }

  private static String env(String name) {
    return System.getenv(name);
  }

  static HikariDataSource hikari() {
    var pool = new HikariDataSource();
    pool.setJdbcUrl(URL);
    pool.setUsername(USER);
    pool.setPassword(PASSWORD);
    return pool;
  }

  static void reads(Prices prices) throws Exception {
    int readers = Integer.parseInt(env("READERS"));
    int reads = Integer.parseInt(env("READS"));
    Callable<Long> reader =
        () -> {
          long sum = 0;
          for (int id = 1; id <= reads; id++) {
            sum += prices.of(id);
          }
          return sum;
        };
    var threads = Executors.newFixedThreadPool(readers);
    try {
      long total = 0;
      for (var sum : threads.invokeAll(Collections.nCopies(readers, reader))) {
        total += sum.get();
      }
      System.out.println(total);
    } finally {
      threads.shutdown();
    }
  }
}
