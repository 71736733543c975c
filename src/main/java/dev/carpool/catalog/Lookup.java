package dev.carpool.catalog;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.carpool.backend.Sql;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.sql.Analyzer;
import dev.carpool.sql.Builtins;
import dev.carpool.sql.Effects;
import dev.carpool.sql.Use;
import io.vertx.core.Future;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HexFormat;
import java.util.List;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** Asks for the facts about some names, and reads them. Belongs to one thread. */
final class Lookup {
  private static final String SQL = load("facts.sql");
  static final String DOUBT = load("doubt.sql");
  private static final String PLAIN = load("plain.sql").replace("#", DOUBT);

  private static final String EVERY = load("every.sql");
  private static final String LISTED = load("hidden.sql").replaceAll("(?m)^[?]", "");
  private static final String UNLISTED = load("hidden.sql").replaceAll("(?m)^[?].*\\R", "");

  /** Stand for all that a declaration could name. */
  static final String EVERY_LAYOUT = Use.DECLARED.of("*", true);

  static final String EVERY_TYPE = Use.FIXED.of("*", true);

  /** What a name stands for if nothing may be read of it. */
  private static final Node HIDDEN = node(node -> node.mark(Node.HIDDEN));

  /** What it stands for if there was no time or room for its facts. */
  static final Node UNREAD = node(Node.Builder::leaveUnread);

  private final List<Node.Builder> nodes = new ArrayList<>();
  private boolean utf8;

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

  /** No look-up shows a change to these. */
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
        failure -> isRefusal(failure) ? otherwise.get() : Future.failedFuture(failure));
  }

  /** Whether the server keeps a catalog from this role. */
  static boolean isRefusal(Throwable failure) {
    return PgError.from(failure).sqlState().equals(SqlState.INSUFFICIENT_PRIVILEGE);
  }

  private static Future<List<Node>> ask(List<String> names, SqlRunner runner, Scheduler scheduler) {
    if (!names.stream()
        .allMatch(
            name ->
                Use.withLetter(name.charAt(0)) == Use.READ
                    && Use.isAscii(name)
                    && !name.substring(1).equals(Use.NON_ASCII))) {
      return facts(SQL, names, runner, scheduler);
    }
    String items =
        names.stream().map(name -> item(name).substring(2)).collect(Collectors.joining(","));
    return runner
        .query(PLAIN, items)
        .compose(
            doubts ->
                doubts.isEmpty()
                    ? Future.succeededFuture(
                        Collections.nCopies(names.size(), new Node.Builder().build()))
                    : facts(SQL, names, runner, scheduler));
  }

  private static Future<List<Node>> facts(
      String sql, List<String> names, SqlRunner runner, Scheduler scheduler) {
    String items = names.stream().map(Lookup::item).collect(Collectors.joining(","));
    return runner
        .query(sql, items)
        .compose(rows -> scheduler.read(rows, () -> new Lookup().read(names, rows)));
  }

  private static String item(String name) {
    String bare = Schemas.bare(name).substring(1);
    int end = Use.withLetter(name.charAt(0)) == Use.FIXED ? bare.indexOf(Use.COLUMN) : -1;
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

  private List<Node> read(List<String> names, List<String[]> rows) {
    utf8 = text(rows.get(0)[2]).equals("UTF8");
    for (String name : names) {
      Node.Builder node = new Node.Builder();
      if (!utf8 && !Use.isAscii(Schemas.bare(name))) {
        node.name(name.charAt(0) + Use.NON_ASCII);
      }
      nodes.add(node);
    }
    // A name that was cut short is asked for again, unless it had all the room to itself.
    String[] last = rows.get(rows.size() - 1);
    int whole = last[1].equals("cut") ? Math.max(1, Integer.parseInt(last[0]) - 1) : names.size();
    for (String[] row : rows.subList(1, rows.size())) {
      int index = Integer.parseInt(row[0]) - 1;
      if (index < whole && row[1].equals("fixed")) {
        nodes.get(index).fixedType(names.get(index), text(row[3]));
      } else if (index < whole) {
        fact(nodes.get(index), row[1], text(row[2]), text(row[3]));
      }
    }
    return nodes.stream().limit(whole).map(Node.Builder::build).toList();
  }

  private void fact(Node.Builder node, String kind, String subject, String detail) {
    switch (kind) {
      case "uses" -> uses(node, subject, detail.charAt(0), detail.substring(1));
      case "calls" -> StoredCalls.add(node, subject, detail);
      case "volatile" -> node.add(Builtins.isListed(subject) ? 0 : Effects.UNKNOWN);
      case "routine" -> Routine.parse(subject, detail).addTo(node, utf8);
      case "sequence" -> sequence(node, detail);
      case "identity" -> {
        node.add(Effects.ADVANCES_SEQUENCE);
        sequence(node, detail);
      }
      case "copies" -> node.copies(Integer.parseInt(detail));
      case "layout" -> node.layout(Long.parseLong(detail));
      case "configures" -> node.configures(subject, detail);
      case "hidden" -> node.mark(Node.HIDDEN);
      case "sql" -> node.add(Analyzer.routine("sql", subject, utf8));
      case "cut" -> node.leaveUnread();
      case "cached" -> node.add(Effects.CACHED_SEQUENCE);
      case "foreign" -> node.add(Effects.UNKNOWN);
      case "local" -> node.mark(Ties.SERVER);
      case "clock" -> node.mark(Ties.CLOCK);
      case "system" -> node.add(Effects.DDL);
      case "locks" -> node.add(Effects.LOCKS);
      case "defers" -> node.add(Effects.DEFERS);
      case "notifies" -> node.add(Effects.NOTIFY);
      case "writes" -> node.add(Effects.WRITES);
      default -> throw new IllegalStateException("unknown kind of catalog fact: " + kind);
    }
  }

  /** The letter w stands for every kind of write. */
  private void uses(Node.Builder node, String name, char letter, String schemas) {
    if (letter == 'w') {
      uses(node, name, 'i', Schemas.ALL);
      uses(node, name, 'm', Schemas.ALL);
      return;
    }
    Use use = Use.withLetter(letter);
    node.name(Schemas.narrow(use.of(name, utf8), schemas));
    if (use == Use.READ || use == Use.INSERT || use == Use.MODIFY) {
      node.name(Schemas.narrow(Use.READ.of(name, utf8), schemas));
      node.add(Builtins.relation(use, name));
    }
  }

  /** A temporary sequence comes without its OID, which only its own session can use. */
  private static void sequence(Node.Builder node, String oid) {
    if (oid.isEmpty()) {
      node.add(Effects.ANY_SEQUENCE);
    } else {
      node.sequence(Long.parseLong(oid));
    }
  }

  static String text(@Nullable String hex) {
    return hex == null ? "" : new String(HexFormat.of().parseHex(hex), ISO_8859_1);
  }

  /** A line that is # and a file's name stands for that file. */
  static String load(String file) {
    return Sql.qualified(
        source(file)
            .replaceAll("(?m)^ *--.*\\R", "")
            .replaceAll(" (=|<>|<=?|>=?|~|&|-) ", " OPERATOR(@$1) "));
  }

  private static String source(String file) {
    try (InputStream in = Lookup.class.getResourceAsStream(file)) {
      return Pattern.compile("(?m)^#(\\w+[.]sql)\\R")
          .matcher(new String(Objects.requireNonNull(in).readAllBytes(), ISO_8859_1))
          .replaceAll(line -> Matcher.quoteReplacement(source(line.group(1))));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
