import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.LongAdder;
import javax.sql.DataSource;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.support.JdbcTransactionManager;
import org.springframework.transaction.annotation.EnableTransactionManagement;
import org.springframework.transaction.annotation.Transactional;

/** Spring on HikariCP and pgjdbc under load. harness/frameworks.py has the protocol. */
@EnableTransactionManagement
public class BusySpring {
  public static class Accounts {
    private final JdbcTemplate jdbc;

    Accounts(DataSource pool) {
      jdbc = new JdbcTemplate(pool);
    }

    @Transactional
    public int find(int id) {
      String sql = "SELECT aid, abalance FROM pgbench_accounts WHERE aid = ?";
      return jdbc.queryForObject(sql, (row, number) -> row.getInt(1), id);
    }
  }

  @Bean
  DataSource pool() {
    return Modes.hikari();
  }

  @Bean
  JdbcTransactionManager transactions(DataSource pool) {
    return new JdbcTransactionManager(pool);
  }

  @Bean
  Accounts accounts(DataSource pool) {
    return new Accounts(pool);
  }

  public static void main(String[] args) throws Exception {
    var accounts = new AnnotationConfigApplicationContext(BusySpring.class).getBean(Accounts.class);
    var done = new LongAdder();
    int keys = Integer.parseInt(System.getenv("KEYS"));
    Thread.setDefaultUncaughtExceptionHandler(
        (thread, failure) -> {
          System.err.println(failure);
          System.exit(1);
        });
    Runnable work =
        () -> {
          while (true) {
            int id = 1 + ThreadLocalRandom.current().nextInt(keys);
            if (accounts.find(id) != id) {
              throw new IllegalStateException("wrong answer");
            }
            done.increment();
          }
        };
    for (int i = Integer.parseInt(System.getenv("THREADS")); i > 0; i--) {
      new Thread(work).start();
    }
    var input = new BufferedReader(new InputStreamReader(System.in));
    while (input.readLine() != null) {
      System.out.println(done.sum());
    }
    System.exit(0);
  }
}
