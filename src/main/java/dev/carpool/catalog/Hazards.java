package dev.carpool.catalog;

import dev.carpool.sql.Analysis;
import dev.carpool.sql.Analyzer;
import dev.carpool.sql.Effects;
import io.vertx.core.Future;
import java.util.List;
import java.util.function.LongSupplier;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Which {@link Effects#UNVERIFIABLE} effects any code of one database has. They stand in for those
 * of the definitions that a look-up left unread. Belongs to one event loop.
 */
final class Hazards {
  private static final String SQL = CatalogSql.load("hazards.sql");

  /** The names of the functions that have such an effect. */
  private static final String FUNCTIONS =
      "setseed|pg_backup_start|pg_start_backup|pg_replication_origin_session_setup"
          + "|pg_(create|copy)_(logical|physical)_replication_slot|"
          + String.join("|", Routine.STICKY_SYMBOLS);

  private static final Pattern CALL = Pattern.compile("c(" + FUNCTIONS + ")(_u)?");

  /** A body without these, or a setting whose name is not plain, has none. */
  private static final String BODIES =
      FUNCTIONS
          + "|seed|\\mload\\M|set_config(?!\\s*\\(\\s*'[a-z0-9_.]+'\\s*,)"
          + "|\\mset\\M(?!\\s*\\(|\\s+(local|role|constraints|transaction|time)\\s"
          + "|\\s+(session\\s+)?[a-z0-9_.\"]+(\\s*=|\\s+to\\M))";

  private final LongSupplier clock;
  private final CodeQuestion<Integer> question;
  private @Nullable Future<Void> latest;
  private long askedAt;

  Hazards(LongSupplier clock, Scheduler scheduler) {
    this.clock = clock;
    question = new CodeQuestion<>(SQL, 0, Hazards::read, clock, scheduler);
  }

  /** Gives the effects by facts from this time or later. One slow question serves all who ask. */
  Future<Integer> since(long since, SqlRunner runner) {
    if (latest == null || latest.isComplete() || askedAt - since < 0) {
      askedAt = clock.getAsLong();
      latest = question.refresh(since, runner, BODIES, "^(" + FUNCTIONS + ")(_u)?$");
    }
    return latest.compose(
        done ->
            question.failure() == null
                ? Future.succeededFuture(question.answer())
                : Future.failedFuture(question.failure()));
  }

  private static int read(List<String[]> rows) {
    boolean utf8 = CatalogSql.isUtf8(rows.get(0)[1]);
    Node.Builder all = new Node.Builder();
    for (String[] row : rows.subList(1, rows.size())) {
      if (row[1] == null) {
        all.add(Effects.UNVERIFIABLE);
      } else if (row[0] == null) {
        StoredCalls.add(all, "set_config", CatalogSql.text(row[1]));
      } else {
        Analysis body = Analyzer.routine(row[0], CatalogSql.text(row[1]), utf8);
        all.add(body.effects() | (body.quoted() == null ? 0 : body.quoted().effects()));
        all.add(body.names().stream().anyMatch(Hazards::isSticky) ? Effects.LOAD : 0);
      }
    }
    return all.build().effects() & Effects.UNVERIFIABLE;
  }

  private static boolean isSticky(String name) {
    return !name.equals("csetseed") && CALL.matcher(name).matches();
  }
}
