package dev.carpool.sql;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.carpool.sql.SettingStatement.Assignment;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.StringJoiner;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Parses the plainest spellings of a {@link SettingStatement}, and gives up on any other. Used
 * once, on one thread.
 */
final class SettingStatementParser {

  /** With the reserved ones, the keywords that some version quotes in a list of names. */
  private static final Set<String> KEYWORDS =
      Set.of(
          """
      authorization between bigint binary bit boolean char character coalesce collation \
      concurrently cross current_schema dec decimal exists extract float freeze full greatest \
      grouping ilike inner inout int integer interval is isnull join json least left like \
      merge_action national natural nchar none normalize notnull nullif numeric out outer overlaps \
      overlay position precision real right row setof similar smallint substring system_user \
      tablesample time timestamp treat trim values varchar verbose\
      """
              .split(" ", -1));

  private static final Pattern BARE = Pattern.compile("[a-z_][a-z_0-9]*");

  private final Lexer lexer = new Lexer();
  private final byte[] sql;
  private final @Nullable List<String> parameters;
  private final BitSet used = new BitSet();
  private int kind;
  private boolean failed;
  private boolean dependsOnTypes;

  SettingStatementParser(byte[] sql, @Nullable List<String> parameters) {
    this.sql = sql;
    this.parameters = parameters;
  }

  @Nullable SettingStatement parse() {
    for (byte b : sql) {
      if (b <= 0 || b == '\\' || b == '\013') {
        return null;
      }
    }
    lexer.reset(sql, 0, sql.length, true);
    next();
    List<Assignment> assignments = new ArrayList<>(1);
    boolean isCall = accept("select");
    if (isCall) {
      do {
        assignments.add(call());
      } while (!failed && accept(","));
    } else {
      assignments.add(set());
    }
    accept(";");
    int count = parameters == null ? used.length() : parameters.size();
    return failed || kind != Lexer.END || used.cardinality() != count
        ? null
        : new SettingStatement(isCall, assignments, count, dependsOnTypes);
  }

  private Assignment set() {
    expect("set");
    boolean local = accept("local");
    if (!local) {
      accept("session");
    }
    StringJoiner parts = new StringJoiner(".");
    do {
      parts.add(identifier());
    } while (!failed && accept("."));
    String name = parts.toString().toLowerCase(Locale.ROOT);
    failed |= !accept("=") && !accept("to");
    if (!name.equals("search_path")) {
      return new Assignment(name, kind == Lexer.NUMBER ? integer() : word(), local, null);
    }
    StringJoiner path = new StringJoiner(", ");
    do {
      String schema = word();
      failed |= isKeyword(schema) || schema.length() > Tokens.MAX_NAME;
      path.add(BARE.matcher(schema).matches() ? schema : '"' + schema.replace("\"", "\"\"") + '"');
    } while (!failed && accept(","));
    return new Assignment(name, path.toString(), local, null);
  }

  private Assignment call() {
    boolean qualified = accept("pg_catalog");
    if (qualified) {
      expect(".");
    }
    expect("set_config");
    expect("(");
    String name = argument(qualified).toLowerCase(Locale.ROOT);
    expect(",");
    String value = argument(qualified);
    expect(",");
    boolean local = accept("true");
    failed |= !local && !accept("false");
    expect(")");
    return new Assignment(name, value, local, accept("as") ? identifier() : "set_config");
  }

  private String argument(boolean qualified) {
    boolean number = kind == Lexer.NUMBER;
    boolean parameter = kind == Lexer.PARAMETER;
    String value = number ? integer() : parameter ? parameter() : string();
    dependsOnTypes |= parameter && !qualified && kind != ':';
    if (number || kind == ':') {
      failed |= lexer.end() >= sql.length || sql[lexer.end()] != ':';
      expect(":");
      expect(":");
      expect("text");
    }
    return value;
  }

  private String parameter() {
    String token = take();
    int index = token.length() > 3 ? -1 : Integer.parseInt(token.substring(1)) - 1;
    failed |= index < 0 || (parameters != null && index >= parameters.size());
    if (failed) {
      return "";
    }
    used.set(index);
    return parameters == null ? "" : parameters.get(index);
  }

  /** Only a number that PostgreSQL writes as it was given. */
  private String integer() {
    String digits = take();
    failed |= digits.length() > 9 || (digits.length() > 1 && digits.charAt(0) == '0');
    for (int i = 0; i < digits.length(); i++) {
      failed |= !Character.isDigit(digits.charAt(i));
    }
    return digits;
  }

  private String word() {
    return kind == Lexer.STRING ? string() : identifier();
  }

  private String string() {
    failed |= kind != Lexer.STRING;
    return unquote(take(), "'");
  }

  private String identifier() {
    boolean bare = kind == Lexer.WORD;
    String name = bare ? take().toLowerCase(Locale.ROOT) : unquote(take(), "\"");
    failed |= name.isEmpty() || name.length() > Tokens.MAX_NAME || (bare && isKeyword(name));
    return name;
  }

  private String unquote(String token, String quote) {
    failed |= token.length() < 2 || !token.startsWith(quote) || !token.endsWith(quote);
    String inner = failed ? "" : token.substring(1, token.length() - 1);
    if (!inner.contains(quote)) {
      return inner;
    }
    failed |= inner.replace(quote + quote, "").contains(quote);
    return inner.replace(quote + quote, quote);
  }

  private static boolean isKeyword(String word) {
    return Builtins.RESERVED.contains(word)
        || KEYWORDS.contains(word)
        || word.startsWith("xml")
        || word.startsWith("json_");
  }

  private boolean accept(String word) {
    boolean found = kind != Lexer.END && Lexer.matches(sql, lexer.start(), lexer.end(), word);
    if (found) {
      next();
    }
    return found;
  }

  private void expect(String word) {
    failed |= !accept(word);
  }

  private String take() {
    String token = token();
    next();
    return token;
  }

  private String token() {
    return new String(sql, lexer.start(), lexer.end() - lexer.start(), ISO_8859_1);
  }

  /** The lexer lets a comment run to the end, where PostgreSQL wants it closed. */
  private void next() {
    for (kind = lexer.next(); kind == Lexer.COMMENT; kind = lexer.next()) {
      String comment = token();
      failed |=
          comment.startsWith("/*")
              && (comment.length() < 4 || !comment.endsWith("*/") || comment.indexOf("/*", 1) > 0);
    }
  }
}
