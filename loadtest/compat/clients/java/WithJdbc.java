import java.io.StringReader;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.sql.Statement;
import javax.sql.DataSource;
import org.postgresql.PGConnection;

final class WithJdbc {
  public static void main(String[] args) throws Exception {
    try (var pool = Modes.hikari()) {
      if (args[0].equals("check")) {
        check(pool);
      } else {
        Modes.reads(id -> price(pool, id));
      }
    }
  }

  private static int price(DataSource pool, int id) throws SQLException {
    try (var db = pool.getConnection();
        var select = db.prepareStatement("SELECT price FROM item WHERE id = ?")) {
      select.setInt(1, id);
      var rows = select.executeQuery();
      rows.next();
      return rows.getInt(1);
    }
  }

  private static void print(Connection db, String sql) throws SQLException {
    try (var select = db.prepareStatement(sql)) {
      var rows = select.executeQuery();
      rows.next();
      System.out.println(rows.getString(1) + " of " + rows.getMetaData().getColumnCount());
    }
  }

  private static void check(DataSource pool) throws Exception {
    try (var db = pool.getConnection();
        var plain = db.createStatement()) {
      plain.execute("CREATE SCHEMA app; CREATE TABLE app.note (id serial, body text)");
      db.setSchema("app");
      db.setTransactionIsolation(Connection.TRANSACTION_SERIALIZABLE);
      String sql = "INSERT INTO note (body) VALUES (?)";
      var insert = db.prepareStatement(sql, Statement.RETURN_GENERATED_KEYS);
      for (int n = 0; n < 20; n++) {
        insert.setString(1, "note " + n);
        insert.addBatch();
      }
      insert.executeBatch();
      for (var keys = insert.getGeneratedKeys(); keys.next(); ) {
        System.out.println(keys.getInt("id"));
      }
      var copy = db.unwrap(PGConnection.class).getCopyAPI();
      System.out.println(copy.copyIn("COPY note (body) FROM STDIN", new StringReader("a\nb\n")));
      // From its fifth use a statement is prepared, and must then survive a new column.
      for (int n = 0; n < 20; n++) {
        if (n == 10) {
          plain.execute("ALTER TABLE note ADD COLUMN size int");
        }
        print(db, "SELECT current_setting('transaction_isolation'), * FROM note");
      }
      plain.setQueryTimeout(1);
      try {
        plain.execute("SELECT pg_sleep(60)");
      } catch (SQLException cancelled) {
        System.out.println(cancelled.getSQLState());
      }
      db.setAutoCommit(false);
      var fetch = db.prepareStatement("SELECT price FROM public.item");
      fetch.setFetchSize(64);
      long sum = 0;
      for (var rows = fetch.executeQuery(); rows.next(); ) {
        sum += rows.getInt(1);
      }
      System.out.println(sum);
      db.commit();
    }
    String url = Modes.URL + "?currentSchema=app&options=-c%20statement_timeout=90s";
    try (var db = DriverManager.getConnection(url, Modes.USER, Modes.PASSWORD)) {
      print(db, "SELECT current_setting('statement_timeout') || count(*) FROM note");
    }
  }
}
