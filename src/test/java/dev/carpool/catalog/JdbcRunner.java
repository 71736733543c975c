package dev.carpool.catalog;

import io.vertx.core.Future;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;

/** Runs the catalog's queries at once, on the calling thread, and counts them. */
final class JdbcRunner implements SqlRunner {
  private final Connection connection;
  int queries;

  JdbcRunner(Connection connection) {
    this.connection = connection;
  }

  @Override
  public Future<List<String[]>> query(String sql, String... parameters) {
    queries++;
    try (PreparedStatement statement = connection.prepareStatement(sql.replace("$1", "?"))) {
      for (int i = 0; i < parameters.length; i++) {
        statement.setString(i + 1, parameters[i]);
      }
      List<String[]> rows = new ArrayList<>();
      try (ResultSet result = statement.executeQuery()) {
        while (result.next()) {
          String[] row = new String[result.getMetaData().getColumnCount()];
          for (int i = 0; i < row.length; i++) {
            row[i] = result.getString(i + 1);
          }
          rows.add(row);
        }
      }
      return Future.succeededFuture(rows);
    } catch (SQLException e) {
      return Future.failedFuture(e);
    }
  }
}
