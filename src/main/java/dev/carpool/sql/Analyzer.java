package dev.carpool.sql;

import java.nio.charset.StandardCharsets;
import java.util.Set;
import java.util.function.LongConsumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Says what SQL texts name and may do, and remembers the answers. Belongs to one event loop.
 *
 * <p>A text is analyzed in its normalized form, so texts that differ in their literals share the
 * answer. If that analysis asks for a literal or an offset, the form is marked, and its texts are
 * analyzed and remembered exactly as they came.
 */
public final class Analyzer {
  private static final Analysis NEEDS_TEXT = new Findings(true, 0).finish(0, "");

  private static final long MAX_WEIGHT = Runtime.getRuntime().maxMemory() / 40;

  // The bits of a cache tag.
  private static final int STANDARD_STRINGS = 1;
  private static final int UTF8 = 2;
  private static final int EXACT = 4;

  private final Normalizer normalizer = new Normalizer();
  private final AnalysisCache cache;

  /** {@code charge} hears by how many bytes the remembered answers grow or shrink. */
  public Analyzer(LongConsumer charge) {
    cache = new AnalysisCache(charge);
  }

  public int cachedBytes() {
    return cache.bytes();
  }

  /** Forgets the least recently used answers. */
  public void shrinkTo(int bytes) {
    cache.shrinkTo(bytes);
  }

  /** Returns what the text names and may do. Accepts any bytes, and does not keep the array. */
  public Analysis analyze(byte[] text, int offset, int length, Dialect dialect) {
    int end = offset + length;
    boolean standard = dialect.standardStrings();
    boolean utf8 = dialect.isUtf8();
    int tag = (standard ? STANDARD_STRINGS : 0) | (utf8 ? UTF8 : 0);
    if (!utf8 && Source.needsMask(text, offset, end, dialect.clientEncoding())) {
      Source masked = Source.masked(text, offset, end, dialect);
      Analysis shared = masked.doubtful ? NEEDS_TEXT : normalized(masked.text, 0, length, tag);
      return shared != NEEDS_TEXT ? shared : scan(masked, false, false);
    }
    Analysis analysis = normalized(text, offset, end, tag);
    if (analysis == NEEDS_TEXT) {
      analysis = cache.get(tag | EXACT, text, offset, end);
      if (analysis == null) {
        analysis = scan(new Source(text, offset, end, standard), utf8, false);
        cache.put(tag | EXACT, text, offset, end, analysis);
      }
    }
    return analysis;
  }

  /**
   * Analyzes a long text, and the bodies of its PREPAREs, in bounded memory and with no cache. Safe
   * on any thread.
   */
  public static Analysis longText(byte[] text, Dialect dialect) {
    Analysis analysis = once(text, 0, text.length, dialect);
    for (Command command : analysis.commands()) {
      if (command.kind() == Command.Kind.PREPARE) {
        analysis.keepBody(command, once(text, command.bodyStart(), command.end(), dialect));
        if (analysis.weight() > MAX_WEIGHT) {
          return Findings.unread();
        }
      }
    }
    return analysis;
  }

  /**
   * Returns what a routine's body names and may do. Safe on any thread.
   *
   * @param body one char a byte, in the server's encoding
   */
  public static Analysis routine(String language, String body, boolean utf8) {
    Findings found = new Findings(utf8, body.length());
    return nested(found, () -> BodyScanner.INSTANCE.routine(found, language, body, 1));
  }

  /** Returns the offset behind the semicolon of a first ROLLBACK or the like, or -1. */
  public static int afterFirstStatement(byte[] text) {
    Lexer lexer = new Lexer();
    lexer.reset(text, 0, text.length, true);
    boolean begun = false;
    for (int kind = lexer.next(); kind != Lexer.END; kind = lexer.next()) {
      if (kind == ';' && begun) {
        return lexer.end();
      }
      if (!begun && kind != ';' && kind != Lexer.COMMENT) {
        begun =
            Stream.of("rollback", "abort", "commit", "end")
                .anyMatch(verb -> Lexer.matches(text, lexer.start(), lexer.end(), verb));
        if (!begun) {
          return -1;
        }
      }
    }
    return -1;
  }

  /** Returns a text that only has these {@link Analysis#names}. Safe on any thread. */
  public static Analysis naming(Set<String> names) {
    Findings found = new Findings(true, 0);
    names.stream().limit(Findings.MAX_NAMES).forEach(found.names::add);
    return found.finish(0, "");
  }

  /** Returns what is assumed of a text that could not be read. Safe on any thread. */
  public static Analysis unread() {
    return Findings.unread();
  }

  /** Returns what a parameter's value would do if a routine ran it; null if it is no command. */
  public static @Nullable Analysis argument(String value, Dialect dialect) {
    byte[] text = value.getBytes(StandardCharsets.ISO_8859_1);
    if ((Literals.classify(text, 0, text.length) & Literals.COMMAND) == 0) {
      return null;
    }
    String masked =
        Source.needsMask(text, 0, text.length, dialect.clientEncoding())
            ? new String(
                Source.masked(text, 0, text.length, dialect).text, StandardCharsets.ISO_8859_1)
            : value;
    Findings found = new Findings(false, value.length());
    return nested(found, () -> BodyScanner.argument(found, masked));
  }

  private Analysis normalized(byte[] text, int from, int to, int tag) {
    boolean standard = (tag & STANDARD_STRINGS) != 0;
    normalizer.normalize(text, from, to, standard);
    byte[] form = normalizer.buffer();
    int size = normalizer.size();
    normalizer.shrink();
    Analysis analysis = cache.get(tag, form, 0, size);
    if (analysis == null) {
      analysis = scan(new Source(form, 0, size, standard), (tag & UTF8) != 0, true);
      cache.put(tag, form, 0, size, analysis);
    }
    return analysis;
  }

  static Analysis scan(Source source, boolean utf8, boolean normalized) {
    Findings found = new Findings(utf8, source.to - source.from);
    try {
      found.allowance.hold(source.text == source.original ? 0 : 2L * source.text.length);
      Tokens tokens = new Tokens(source, found);
      int statements =
          new StatementScanner(
                  new ScanContext(tokens, found, ScanContext.Level.CLIENT, 0, BodyScanner.INSTANCE))
              .script();
      if (normalized && tokens.textRead()) {
        return NEEDS_TEXT;
      }
      found.add(statements == 1 ? 0 : Effects.UNSHAREABLE);
      found.add(
          source.doubtful ? Effects.RUNS_UNSEEN_CODE | Effects.COMPUTED_SETTING | Effects.SETS : 0);
      return found.finish(statements, Shape.of(tokens));
    } catch (Allowance.Exceeded e) {
      return normalized ? NEEDS_TEXT : Findings.unread();
    }
  }

  private static Analysis nested(Findings found, Runnable scan) {
    try {
      scan.run();
      return found.finish(0, "");
    } catch (Allowance.Exceeded e) {
      return Findings.unread();
    }
  }

  private static Analysis once(byte[] text, int from, int to, Dialect dialect) {
    boolean utf8 = dialect.isUtf8();
    Source source =
        Source.needsMask(text, from, to, dialect.clientEncoding())
            ? Source.masked(text, from, to, dialect)
            : new Source(text, from, to, dialect.standardStrings());
    Analysis folded = source.doubtful ? NEEDS_TEXT : folded(source, utf8);
    return folded != NEEDS_TEXT ? folded : scan(source, utf8, false);
  }

  /** A normalized form is worth its memory only if it is much shorter than the text. */
  private static Analysis folded(Source source, boolean utf8) {
    Normalizer form = new Normalizer((source.to - source.from) / 2);
    try {
      form.normalize(source.text, source.from, source.to, source.standardStrings);
    } catch (Allowance.Exceeded e) {
      return NEEDS_TEXT;
    }
    return scan(new Source(form.buffer(), 0, form.size(), source.standardStrings), utf8, true);
  }
}
