package dev.carpool.relay;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.carpool.protocol.Sink;
import dev.carpool.sql.Effects;
import dev.carpool.tracking.TransactionEffects;
import io.netty.buffer.ByteBuf;
import java.util.Locale;
import java.util.regex.Pattern;

/**
 * Searches the part of one Bind that is not analyzed, as it streams, for the commands that
 * PostgreSQL cannot be asked about afterwards. Belongs to the client's event loop.
 */
final class LateArguments implements Sink {
  private static final int PIECE_BYTES = 8192;

  /** So that a command is found across two pieces. */
  private static final int OVERLAP_BYTES = 256;

  /** What comes before a statement, unlike the SET of an UPDATE. A NUL begins a value's length. */
  private static final String START =
      "(?s)(?:;|\\x00...|\\b(?:begin|then|else|loop)\\b|--(?:-?[^\\n-])*+\\n|\\*/)\\s*+";

  private static final Pattern SEED =
      Pattern.compile(
          "\\bsetseed\"?\\s*+\\(|\\bset_config\\s*+\\(\\s*+'++seed'|"
              + START
              + "set\\s++(?:(?:session|local)\\s++)?\"?seed\"?\\s*+(?:=|to\\b)");
  private static final Pattern LOAD = Pattern.compile(START + "load\\s*+'++[\\w$/.-]++'");

  private final TransactionEffects effects;
  private int skip;
  private String tail = "";

  /** The first so many bytes of the message have been analyzed. */
  LateArguments(TransactionEffects effects, int analyzed) {
    this.effects = effects;
    skip = analyzed - OVERLAP_BYTES;
  }

  @Override
  public void forward(ByteBuf source, int start, int end) {
    int skipped = Math.min(skip, end - start);
    skip -= skipped;
    for (int at = start + skipped; at < end; at += PIECE_BYTES) {
      String piece = source.toString(at, Math.min(PIECE_BYTES, end - at), ISO_8859_1);
      String text = tail + piece.toLowerCase(Locale.ROOT);
      effects.noteArgument(
          (has(text, "seed", SEED) ? Effects.SEED : 0)
              | (has(text, "load", LOAD) ? Effects.LOAD : 0));
      tail = text.substring(Math.max(0, text.length() - OVERLAP_BYTES));
    }
  }

  private static boolean has(String text, String word, Pattern command) {
    return text.contains(word) && command.matcher(text).find();
  }
}
