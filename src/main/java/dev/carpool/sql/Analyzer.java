package dev.carpool.sql;

import java.nio.charset.StandardCharsets;
import java.util.function.LongConsumer;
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
    boolean utf8 = dialect.clientEncoding().equals("UTF8");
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
   * Returns what a routine's body names and may do. Safe on any thread.
   *
   * @param body one char a byte, in the server's encoding
   */
  public static Analysis routine(String language, String body, boolean utf8) {
    Findings found = new Findings(utf8, body.length());
    BodyScanner.routine(found, language, body, 1);
    return found.finish(0, "");
  }

  /** Returns what a parameter's value would do if a routine ran it; null if it is no command. */
  public static @Nullable Analysis argument(String value) {
    byte[] text = value.getBytes(StandardCharsets.ISO_8859_1);
    if ((Literals.classify(text, 0, text.length) & Literals.COMMAND) == 0) {
      return null;
    }
    Findings found = new Findings(false, value.length());
    BodyScanner.argument(found, value);
    return found.finish(0, "");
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
    Tokens tokens = new Tokens(source, utf8);
    Findings found = new Findings(utf8, source.to - source.from);
    int statements =
        new StatementScanner(new ScanContext(tokens, found, ScanContext.Level.CLIENT, 0)).script();
    if (normalized && tokens.textRead()) {
      return NEEDS_TEXT;
    }
    found.add(statements == 1 ? 0 : Effects.UNSHAREABLE);
    found.add(
        source.doubtful ? Effects.RUNS_UNSEEN_CODE | Effects.COMPUTED_SETTING | Effects.SETS : 0);
    return found.finish(statements, tokens.shape());
  }
}
