import java.sql.SQLException;
import java.util.ArrayList;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;
import javax.sql.DataSource;

/** HikariCP through a restart. harness/restart/applications.py has the protocol. */
public class Visits {
  private static final LongAdder COMMITTED = new LongAdder();
  private static volatile boolean over;

  private static int number(String variable) {
    return Integer.parseInt(System.getenv(variable));
  }

  private static void work(DataSource pool) {
    for (; !over; LockSupport.parkNanos(10_000_000)) {
      if (System.currentTimeMillis() / 1000 % 10 < number("REST")) {
        continue;
      }
      try (var connection = pool.getConnection();
          var insert = connection.prepareStatement("INSERT INTO visit VALUES (?)")) {
        connection.setAutoCommit(false);
        insert.setString(1, System.getenv("NAME"));
        insert.execute();
        connection.commit();
        COMMITTED.increment();
      } catch (SQLException e) {
        System.out.println(e.toString().replace('\n', ' '));
      }
    }
  }

  public static void main(String[] args) throws Exception {
    try (var pool = Modes.hikari()) {
      if (number("LIFETIME") > 0) {
        pool.setMaxLifetime(number("LIFETIME") * 1000L);
      }
      var threads = new ArrayList<Thread>();
      while (threads.size() < number("THREADS")) {
        threads.add(new Thread(() -> work(pool)));
      }
      threads.forEach(Thread::start);
      System.in.readAllBytes();
      over = true;
      for (Thread thread : threads) {
        thread.join();
      }
      System.out.println(COMMITTED.sum());
    }
  }
}
