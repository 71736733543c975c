import io.vertx.core.Future;
import io.vertx.core.Vertx;
import io.vertx.pgclient.PgBuilder;
import io.vertx.pgclient.PgConnectOptions;
import io.vertx.pgclient.PgConnection;
import io.vertx.pgclient.PgException;
import io.vertx.sqlclient.Row;
import io.vertx.sqlclient.RowSet;
import io.vertx.sqlclient.Tuple;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;

final class WithVertx {
  private static final String PRICE = "SELECT price FROM item WHERE id = $1";

  public static void main(String[] args) throws Exception {
    Vertx vertx = Vertx.vertx();
    try {
      if (args[0].equals("check")) {
        check(PgConnection.connect(vertx, PgConnectOptions.fromEnv()).await());
      } else {
        var pool = PgBuilder.pool().connectingTo(PgConnectOptions.fromEnv()).using(vertx).build();
        Modes.reads(id -> first(pool.preparedQuery(PRICE).execute(Tuple.of(id)).await()));
      }
    } finally {
      vertx.close().await();
    }
  }

  private static int first(RowSet<Row> rows) {
    return rows.iterator().next().getInteger(0);
  }

  private static void check(PgConnection db) throws Exception {
    db.query("CREATE TABLE note (id int PRIMARY KEY)").execute().await();
    var ids = IntStream.rangeClosed(1, 100).mapToObj(id -> Tuple.of(id)).toList();
    db.preparedQuery("INSERT INTO note VALUES ($1)").executeBatch(ids).await();
    // Queries sent without waiting are pipelined, and one that fails must spare the others.
    var price = db.prepare(PRICE).await();
    var failed = db.query("INSERT INTO note VALUES (1)").execute();
    var prices = ids.stream().map(id -> price.query().execute(id).map(WithVertx::first)).toList();
    System.out.println(Future.all(prices).await().list());
    System.out.println(((PgException) failed.cause()).getSqlState());

    var transaction = db.begin().await();
    var cursor = db.prepare("SELECT id FROM note ORDER BY id").await().cursor();
    do {
      System.out.println(first(cursor.read(30).await()));
    } while (cursor.hasMore());
    transaction.commit().await();

    var payload = new CompletableFuture<String>();
    db.notificationHandler(notification -> payload.complete(notification.getPayload()));
    db.query("LISTEN news").execute().await();
    db.query("NOTIFY news, 'hello'").execute().await();
    System.out.println(payload.get());
  }
}
