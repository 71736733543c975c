package dev.carpool.catalog;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.carpool.sql.Use;
import io.vertx.core.Future;
import java.util.Collections;
import java.util.HexFormat;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.Collectors;

/**
 * Asks for the facts about some names, with the best query that the server allows. Has no state.
 */
final class Lookup {
  private static final String SQL = CatalogSql.load("facts.sql");
  static final String DOUBT = CatalogSql.load("doubt.sql");
  private static final String PLAIN = CatalogSql.load("plain.sql").replace("#", DOUBT);

  private static final String EVERY = CatalogSql.load("every.sql");

  // For a server that hides some catalogs: with, and then without, the lines that start with ?.
  private static final String LISTED = CatalogSql.load("hidden.sql").replaceAll("(?m)^[?]", "");
  private static final String UNLISTED =
      CatalogSql.load("hidden.sql").replaceAll("(?m)^[?].*\\R", "");

  /** Stand for all that a declaration could name. */
  static final String EVERY_LAYOUT = Use.DECLARED.of("*", true);

  static final String EVERY_TYPE = Use.FIXED.of("*", true);

  /** What a name stands for if nothing may be read of it. */
  private static final Node HIDDEN = node(node -> node.mark(Node.HIDDEN));

  /** What it stands for if there was no time or room for its facts. */
  static final Node UNREAD = node(Node.Builder::leaveUnread);

  private Lookup() {}

  private static Node node(Consumer<Node.Builder> facts) {
    Node.Builder node = new Node.Builder();
    facts.accept(node);
    return node.build();
  }

  /** Gives a node for the first name, and for as many of the next as one answer has room for. */
  static Future<List<Node>> run(List<String> all, SqlRunner runner, Scheduler scheduler) {
    if (isEvery(all.get(0))) {
      return ifRefused(
          facts(EVERY, all.subList(0, 1), runner, scheduler),
          () -> Future.succeededFuture(List.of(hiddenTypes(all.get(0)))));
    }
    List<String> names = all.stream().takeWhile(name -> !isEvery(name)).toList();
    Future<List<Node>> found = ask(names, runner, scheduler);
    for (String sql : List.of(LISTED, UNLISTED)) {
      found = ifRefused(found, () -> facts(sql, names, runner, scheduler));
    }
    return ifRefused(
        found, () -> Future.succeededFuture(Collections.nCopies(names.size(), HIDDEN)));
  }

  /** Stands in for all types on a server that hides them, where no look-up shows a change. */
  private static Node hiddenTypes(String name) {
    return node(
        node -> {
          node.mark(Node.HIDDEN);
          node.copies(2);
          node.layout(1);
          if (name.equals(EVERY_TYPE)) {
            node.fixedType(name, "0 *");
          }
        });
  }

  private static boolean isEvery(String name) {
    return name.equals(EVERY_LAYOUT) || name.equals(EVERY_TYPE);
  }

  private static <T> Future<T> ifRefused(Future<T> asked, Supplier<Future<T>> otherwise) {
    return asked.recover(
        failure -> CatalogSql.isRefusal(failure) ? otherwise.get() : Future.failedFuture(failure));
  }

  /** Names that are only read get a cheaper query first, which tells whether all are plain. */
  private static Future<List<Node>> ask(List<String> names, SqlRunner runner, Scheduler scheduler) {
    if (!names.stream().allMatch(name -> Use.in(name) == Use.READ && Use.isAscii(name))) {
      return facts(SQL, names, runner, scheduler);
    }
    String items =
        names.stream().map(name -> item(name).substring(2)).collect(Collectors.joining(","));
    return runner
        .query(PLAIN, items)
        .compose(
            doubts ->
                doubts.isEmpty()
                    ? Future.succeededFuture(Collections.nCopies(names.size(), Node.NOTHING))
                    : facts(SQL, names, runner, scheduler));
  }

  private static Future<List<Node>> facts(
      String sql, List<String> names, SqlRunner runner, Scheduler scheduler) {
    String items = names.stream().map(Lookup::item).collect(Collectors.joining(","));
    return runner
        .query(sql, items)
        .compose(rows -> scheduler.read(rows, () -> FactReader.read(names, rows)));
  }

  /** Spells a name as asked.sql expects it. */
  private static String item(String name) {
    String bare = Schemas.bare(name).substring(1);
    int end = Use.in(name) == Use.FIXED ? bare.indexOf(Use.COLUMN) : -1;
    String column = end < 0 ? "" : ":" + hex(bare.substring(end + 1));
    String object = end < 0 ? bare : bare.substring(0, end);
    String schemas = Schemas.of(name);
    String form = Use.isAscii(object) ? "a" : object.equals(Use.NON_ASCII) ? "x" : "u";
    return name.charAt(0)
        + form
        + hex(object)
        + (schemas.equals(Schemas.ALL) && end < 0 ? "" : ":" + schemas + column);
  }

  private static String hex(String text) {
    return HexFormat.of().formatHex(text.getBytes(ISO_8859_1));
  }
}
