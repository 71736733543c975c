package dev.carpool.catalog;

import dev.carpool.sql.Analyzer;
import dev.carpool.sql.Builtins;
import dev.carpool.sql.Effects;
import dev.carpool.sql.Use;
import java.util.ArrayList;
import java.util.List;

/** Turns the rows that answer one {@link Lookup} into nodes. Used once, on any thread. */
final class FactReader {
  private final boolean utf8;

  private FactReader(boolean utf8) {
    this.utf8 = utf8;
  }

  /** Returns a node for each name, up to where the answer was cut short. */
  static List<Node> read(List<String> names, List<String[]> rows) {
    return new FactReader(CatalogSql.isUtf8(rows.get(0)[2])).nodes(names, rows);
  }

  private List<Node> nodes(List<String> names, List<String[]> rows) {
    List<Node.Builder> nodes = new ArrayList<>();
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
        nodes.get(index).fixedType(names.get(index), CatalogSql.text(row[3]));
      } else if (index < whole) {
        fact(nodes.get(index), row[1], CatalogSql.text(row[2]), CatalogSql.text(row[3]));
      }
    }
    return nodes.stream().limit(whole).map(Node.Builder::build).toList();
  }

  private void fact(Node.Builder node, String kind, String subject, String detail) {
    switch (kind) {
      case "uses" -> uses(node, subject, detail);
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

  /** The detail is a use's letter, or w for every kind of write, and then any schema's OID. */
  private void uses(Node.Builder node, String name, String detail) {
    if (detail.startsWith("w")) {
      uses(node, name, Use.INSERT, Schemas.ALL);
      uses(node, name, Use.MODIFY, Schemas.ALL);
    } else {
      uses(node, name, Use.in(detail), detail.substring(1));
    }
  }

  private void uses(Node.Builder node, String name, Use use, String schemas) {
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
}
