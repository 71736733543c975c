package dev.carpool.catalog;

import io.vertx.core.Future;
import java.util.List;

/** Runs the catalog's queries on a server connection, and completes on the catalog's thread. */
interface SqlRunner {
  /**
   * Runs one of a few constant texts. Values are in text format, one char a byte, null for NULL.
   */
  Future<List<String[]>> query(String sql, String... parameters);
}
