package dev.carpool.sql;

import java.util.Set;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Finds the calls in a client's statement that give or take a process ID. Belongs to one thread.
 */
final class ProcessScanner {
  private static final int MAX_CALLS = 1000;
  private static final int MAX_CALL_BYTES = 1024;

  /** What may stand around a value and leave it as it is. */
  private static final Set<String> CAST_WORDS =
      Set.of("cast", "as", "pg_catalog", "int", "int4", "integer", "int8", "bigint", "text");

  private final Tokens tokens;
  private final Findings found;
  private final int from;
  private final int to;
  private final boolean bare;
  private final boolean readsActivity;
  private int calls;

  /** Takes the statement that these tokens make up. */
  ProcessScanner(ScanContext context, int from, int to) {
    tokens = context.tokens();
    found = context.found();
    this.from = from;
    this.to = to;
    bare = tokens.startsSelect(from);
    readsActivity = IntStream.range(from, to).anyMatch(i -> tokens.is(i, "pg_stat_activity"));
  }

  /** Takes a call of the built-in function whose name, with any qualifier, starts here. */
  void call(ProcessCall.Kind kind, int start, int open, int close) {
    if (++calls > MAX_CALLS || found.processCalls.size() >= MAX_CALLS) {
      return;
    }
    ProcessCall.Argument argument =
        kind == ProcessCall.Kind.OWN_ID ? null : argument(start, open, close);
    if (argument != null
        || (kind == ProcessCall.Kind.OWN_ID && close == open + 1 && isBare(start, close))) {
      found.processCalls.add(
          new ProcessCall(
              kind, tokens.startOffset(start), tokens.endOffset(close), found.flow, argument));
    }
  }

  /** Whether the call is a whole column of a SELECT that reads no table and stores nothing. */
  private boolean isBare(int start, int close) {
    if (!bare || tokens.find(from, to, "into") < to) {
      return false;
    }
    int source = tokens.find(from, to, "from");
    if (source < to) {
      return source + 1 == start && tokens.find(from, to, "where") == to && endsItem(close + 1);
    }
    boolean cast = tokens.is(start - 2, "cast") && tokens.is(close + 1, "as");
    int first = cast ? start - 2 : start;
    int i = from + 1;
    while (i < first) {
      i = tokens.skip(i);
    }
    return i == first
        && (first == from + 1 || tokens.kind(first - 1) == ',')
        && endsItem(cast ? tokens.skip(start - 1) : close + 1);
  }

  /** Whether nothing but casts and an alias follows, up to the next column or the end. */
  private boolean endsItem(int after) {
    int i = after;
    while (tokens.kind(i) == ':' && tokens.isName(i + 2)) {
      i = tokens.lastPart(i + 2) + 1;
    }
    i += tokens.is(i, "as") ? 1 : 0;
    i += tokens.isName(i) ? 1 : 0;
    return i >= to || (tokens.kind(i) == ',' && tokens.find(i, to, "from") == to);
  }

  private ProcessCall.@Nullable Argument argument(int start, int open, int close) {
    int first = open + 1;
    for (int i = first; i < close; i = tokens.skip(i)) {
      first = tokens.is(i, "pid", "=>") ? i + 2 : first;
    }
    int end = tokens.itemEnd(first, close);
    int value = -1;
    int values = 0;
    for (int i = first; i < end; i++) {
      boolean isCall = tokens.isName(i) && tokens.kind(i + 1) == '(' && !tokens.is(i, "cast");
      if (isCall || tokens.is(i, "select") || tokens.is(i, "table") || tokens.is(i, "=>")) {
        return null;
      }
      if ("():.".indexOf(tokens.kind(i)) < 0 && !CAST_WORDS.contains(tokens.word(i))) {
        value = i;
        values++;
      }
    }
    boolean lone = values == 1 && !tokens.isName(value);
    // A column of pg_stat_activity has backends' process IDs, which need no translation.
    if (values == 0
        || (!lone && readsActivity)
        || tokens.endOffset(close) - tokens.startOffset(start) > MAX_CALL_BYTES) {
      return null;
    }
    String spelling = lone ? tokens.text(value, value).replace("'", "") : "";
    return new ProcessCall.Argument(
        tokens.text(start, first - 1),
        tokens.text(first, end - 1),
        tokens.text(end, close),
        spelling.matches("[0-9]{1,10}") ? Long.parseLong(spelling) : -1,
        spelling.matches("\\$[0-9]{1,5}") ? Integer.parseInt(spelling.substring(1)) - 1 : -1);
  }
}
