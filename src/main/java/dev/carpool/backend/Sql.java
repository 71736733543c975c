package dev.carpool.backend;

import dev.carpool.protocol.Messages;
import java.util.HexFormat;
import java.util.Locale;
import java.util.Set;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** Writes names and values into Carpool's own SQL so that they stay data. */
public final class Sql {
  /** SET would quote the whole of a value for these as one element of the list. */
  private static final Set<String> QUOTED_LISTS =
      Set.of(
          "search_path",
          "temp_tablespaces",
          "local_preload_libraries",
          "session_preload_libraries");

  /** A list that SET spells just as it is. */
  private static final Pattern PLAIN_LIST =
      Pattern.compile("[a-z_][a-z_0-9]*+(?:, [a-z_][a-z_0-9]*+)*+");

  private static final Pattern LIST_ITEM = Pattern.compile("\"((?:[^\"]|\"\")*+)\"|[^\\s,\"]++");
  private static final Pattern UPPER_CASE = Pattern.compile("[A-Z]");

  private Sql() {}

  /** Spells out each @ in one of Carpool's own texts, so that no search path can redirect it. */
  public static String qualified(String sql) {
    return sql.replace("@", "pg_catalog.");
  }

  public static String identifier(String name) {
    return '"' + name.replace("\"", "\"\"") + '"';
  }

  /** An expression for a text in the database's encoding, whatever the client's settings are. */
  public static String text(String wire) {
    return "pg_catalog.convert_from(pg_catalog.decode('"
        + HexFormat.of().formatHex(Messages.bytes(wire))
        + "', 'hex'), pg_catalog.getdatabaseencoding())";
  }

  /** An expression for the bytes of a text in the database's encoding; see {@link #fromHex}. */
  public static String hex(String expression) {
    return "pg_catalog.encode(pg_catalog.convert_to("
        + expression
        + ", pg_catalog.getdatabaseencoding()), 'hex')";
  }

  public static String fromHex(String hex) {
    return Messages.wire(HexFormat.of().parseHex(hex));
  }

  /** One statement that sets a value. SET is preferred because it takes no snapshot. */
  public static String set(String name, String value, boolean local, boolean hasSetConfig) {
    boolean list = QUOTED_LISTS.contains(name);
    boolean exact =
        (!list || PLAIN_LIST.matcher(value).matches()) && isPlain(name) && isPlain(value);
    if (hasSetConfig && !exact) {
      return "SELECT pg_catalog.set_config(%s, %s, %s) IS NULL"
          .formatted(text(name), text(value), local);
    }
    String values =
        list
            ? LIST_ITEM
                .matcher(value)
                .results()
                .map(Sql::listItem)
                .collect(Collectors.joining(", "))
            : literal(value);
    return (local ? "SET LOCAL " : "SET ")
        + identifier(name)
        + " TO "
        + (values.isEmpty() ? "''" : values);
  }

  private static String listItem(MatchResult item) {
    String folded =
        UPPER_CASE
            .matcher(item.group())
            .replaceAll(letter -> letter.group().toLowerCase(Locale.ROOT));
    return literal(item.group(1) == null ? folded : item.group(1).replace("\"\"", "\""));
  }

  /** An escaped byte is in the database's encoding, whatever the client's settings are. */
  private static String literal(String wire) {
    return isPlain(wire)
        ? "'" + wire + "'"
        : "E'" + HexFormat.of().withPrefix("\\x").formatHex(Messages.bytes(wire)) + "'";
  }

  private static boolean isPlain(String text) {
    return text.chars().allMatch(c -> c >= ' ' && c <= '~' && c != '\'' && c != '\\');
  }
}
