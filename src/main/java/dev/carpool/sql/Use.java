package dev.carpool.sql;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

/**
 * How a text uses a name. Each item of {@link Analysis#names()} is a use's letter, then the bare
 * name in UTF-8.
 */
public enum Use {
  /** As a relation that is read, or as a type. */
  READ('r'),
  /** As a relation that gets new rows, or whose defaults are used. */
  INSERT('i'),
  /** As a relation whose rows are updated, deleted or rebuilt. */
  MODIFY('m'),
  /** As a routine. */
  CALL('c'),
  /** After a dot, where it may be a function of one argument. */
  ATTRIBUTE('a'),
  OPERATOR('o'),
  /** As a sequence that is advanced. */
  SEQUENCE('s'),
  /** In a PL/pgSQL declaration, where it may be a type. */
  DECLARED('d'),
  /**
   * In a PL/pgSQL declaration that fixes a variable's type: a type, or a table and, after {@link
   * #COLUMN}, the column whose type is copied.
   */
  FIXED('f'),
  /** With no name: the event triggers. */
  EVENT('e'),
  /** With no name: casts between built-in types, which any expression may apply. */
  CAST('k');

  /** Stands for every name that is not ASCII, where a name's characters cannot be known. */
  public static final String NON_ASCII = "\u00ff";

  /** Separates a table from its column in a {@link #FIXED} name. */
  public static final char COLUMN = 1;

  private static final Use[] ALL = values();

  private final char letter;

  Use(char letter) {
    this.letter = letter;
  }

  /** Returns this use of a name, whose bytes are UTF-8 or of some other encoding. */
  public String of(String name, boolean utf8) {
    return letter + (isAscii(name) || (utf8 && isUtf8(name)) ? name : NON_ASCII);
  }

  /** Returns the use whose letter starts an item. */
  public static Use in(String item) {
    char letter = item.charAt(0);
    for (Use use : ALL) {
      if (use.letter == letter) {
        return use;
      }
    }
    throw new IllegalArgumentException("no use has the letter " + letter);
  }

  /** Returns whether the text reads the same in every encoding. */
  public static boolean isAscii(String text) {
    for (int i = 0; i < text.length(); i++) {
      if (text.charAt(i) == 0 || text.charAt(i) >= 0x80) {
        return false;
      }
    }
    return true;
  }

  private static boolean isUtf8(String name) {
    String decoded = new String(name.getBytes(ISO_8859_1), UTF_8);
    return decoded.indexOf(0) < 0 && decoded.indexOf(0xfffd) < 0;
  }
}
