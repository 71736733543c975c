package dev.carpool.catalog;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.Sql;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.HexFormat;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * What the catalog's queries have in common: how they are loaded, how their values travel, and what
 * their failures mean. Safe on any thread.
 */
final class CatalogSql {
  /** How long a question that was too slow is not asked again. */
  static final long REST_NANOS = TimeUnit.SECONDS.toNanos(30);

  private static final long LOOKUP_NANOS =
      TimeUnit.MILLISECONDS.toNanos(InternalQuery.LOOKUP_MILLIS);

  private CatalogSql() {}

  /** Returns whether the hex of a server's encoding names UTF-8. */
  static boolean isUtf8(String encoding) {
    return text(encoding).equals("UTF8");
  }

  /** Decodes a value that came as hex, to one char a byte. NULL is empty. */
  static String text(@Nullable String hex) {
    return hex == null ? "" : new String(HexFormat.of().parseHex(hex), ISO_8859_1);
  }

  /** Loads a query written by the rules of facts.sql. A line of # and a file's name includes it. */
  static String load(String file) {
    return Sql.qualified(
        source(file)
            .replaceAll("(?m)^ *--.*\\R", "")
            .replaceAll(" (=|<>|<=?|>=?|~|&|-) ", " OPERATOR(@$1) "));
  }

  private static String source(String file) {
    try (InputStream in = CatalogSql.class.getResourceAsStream(file)) {
      return Pattern.compile("(?m)^#(\\w+[.]sql)\\R")
          .matcher(new String(Objects.requireNonNull(in).readAllBytes(), ISO_8859_1))
          .replaceAll(line -> Matcher.quoteReplacement(source(line.group(1))));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Whether the server keeps a catalog from this role. */
  static boolean isRefusal(Throwable failure) {
    return PgError.from(failure).sqlState().equals(SqlState.INSUFFICIENT_PRIVILEGE);
  }

  /** Whether a query ran into its own time limit, rather than a client's or a stray cancel. */
  static boolean timedOut(Throwable failure, long nanos) {
    return nanos >= LOOKUP_NANOS
        && PgError.from(failure).sqlState().equals(SqlState.QUERY_CANCELED);
  }
}
