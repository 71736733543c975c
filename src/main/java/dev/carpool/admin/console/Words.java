package dev.carpool.admin.console;

import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Splits a console query into statements, and those into words. */
final class Words {
  private static final int MAX_STATEMENTS = 100;
  private static final Pattern TOKEN =
      Pattern.compile(
          "(?<blank>\\s++|--[^\\n\\r]*+|/\\*.*?\\*/)|(?<end>;)"
              + "|\"(?<name>(?:[^\"]++|\"\")*+)\"|'(?<string>(?:[^']++|'')*+)'"
              + "|(?<word>[^\\s;\"']++)",
          Pattern.DOTALL);

  private Words() {}

  /** Returns the statements that are not empty. A quoted word comes without its quotes. */
  static List<List<String>> split(String query) {
    List<List<String>> statements = new ArrayList<>();
    List<String> words = new ArrayList<>();
    Matcher token = TOKEN.matcher(query);
    for (int at = 0; at < query.length(); at = token.end()) {
      if (!token.region(at, query.length()).lookingAt()) {
        throw PgError.error(SqlState.SYNTAX_ERROR, "unterminated quoted text");
      } else if (token.group("end") != null) {
        statements.add(words);
        words = new ArrayList<>();
      } else if (token.group("name") != null) {
        words.add(token.group("name").replace("\"\"", "\""));
      } else if (token.group("string") != null) {
        words.add(token.group("string").replace("''", "'"));
      } else if (token.group("word") != null) {
        words.add(token.group("word"));
      }
    }
    statements.add(words);
    statements.removeIf(List::isEmpty);
    if (statements.size() > MAX_STATEMENTS) {
      throw PgError.error(
          SqlState.PROGRAM_LIMIT_EXCEEDED,
          "a console query may have at most " + MAX_STATEMENTS + " statements");
    }
    return statements;
  }
}
