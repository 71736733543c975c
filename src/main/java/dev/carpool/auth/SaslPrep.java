package dev.carpool.auth;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.ongres.stringprep.Tables;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.text.Normalizer;
import java.util.Arrays;

/**
 * Prepares a password for SCRAM as pg_saslprep does. That differs from RFC 4013, and so from the
 * library: a character that is both a space and nothing is a space, and the checks look at the text
 * before it is normalised.
 */
final class SaslPrep {
  private SaslPrep() {}

  /** A password that is not UTF-8, or that fails a check, is used as it is. */
  static byte[] prepare(byte[] password) {
    int[] text;
    try {
      text =
          UTF_8
              .newDecoder()
              .decode(ByteBuffer.wrap(password))
              .codePoints()
              .map(c -> Tables.prohibitionNonAsciiSpace(c) ? ' ' : c)
              .filter(c -> !Tables.mapToNothing(c))
              .toArray();
    } catch (CharacterCodingException e) {
      return password;
    }
    if (text.length == 0
        || Arrays.stream(text).anyMatch(SaslPrep::isProhibited)
        || mixesDirections(text)) {
      return password;
    }
    return Normalizer.normalize(new String(text, 0, text.length), Normalizer.Form.NFKC)
        .getBytes(UTF_8);
  }

  private static boolean isProhibited(int c) {
    return Tables.prohibitionAsciiControl(c)
        || Tables.prohibitionNonAsciiControl(c)
        || Tables.prohibitionPrivateUse(c)
        || Tables.prohibitionNonCharacterCodePoints(c)
        || Tables.prohibitionInappropriatePlainText(c)
        || Tables.prohibitionInappropriateCanonicalRepresentation(c)
        || Tables.prohibitionChangeDisplayProperties(c)
        || Tables.prohibitionTaggingCharacters(c)
        || Tables.unassignedCodePoints(c);
  }

  private static boolean mixesDirections(int[] text) {
    return Arrays.stream(text).anyMatch(Tables::bidirectionalPropertyRorAL)
        && (Arrays.stream(text).anyMatch(Tables::bidirectionalPropertyL)
            || !Tables.bidirectionalPropertyRorAL(text[0])
            || !Tables.bidirectionalPropertyRorAL(text[text.length - 1]));
  }
}
