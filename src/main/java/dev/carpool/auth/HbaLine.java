package dev.carpool.auth;

import dev.carpool.auth.HbaRule.CertificateCheck;
import dev.carpool.config.AuthType;
import dev.carpool.config.Cidr;
import dev.carpool.config.Config;
import java.math.BigInteger;
import java.net.InetAddress;
import java.net.NetworkInterface;
import java.net.SocketException;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Parses one line of {@code pg_hba.conf}. What Carpool cannot evaluate is an error, never a rule
 * that silently fails to match: that could skip a {@code reject}.
 */
final class HbaLine {
  /** Quoting a keyword makes it an ordinary name. */
  private record Word(String text, boolean quoted) {
    boolean is(String keyword) {
      return !quoted && text.equals(keyword);
    }
  }

  /** As in PostgreSQL. It also ends a cycle. */
  private static final int MAX_DEPTH = 10;

  private final Deque<List<Word>> fields;

  private final Path file;
  private final Consumer<Path> onRead;

  private HbaLine(String line, Path file, Consumer<Path> onRead) {
    this.file = file;
    this.onRead = onRead;
    fields = split(line);
  }

  /** Empty for a blank line or a comment. Throws IllegalArgumentException for a bad one. */
  static Optional<HbaRule> parse(String origin, String line, Path file, Consumer<Path> onRead) {
    HbaLine parser = new HbaLine(line, file, onRead);
    return parser.fields.isEmpty() ? Optional.empty() : Optional.of(parser.rule(origin));
  }

  private HbaRule rule(String origin) {
    String type = single("connection type").text();
    List<Word> databases = field("database");
    Predicate<Peer> matches =
        connection(type)
            .and(anyOf(databases.stream().map(HbaLine::database).toList()))
            .and(anyOf(field("user").stream().map(HbaLine::user).toList()));
    if (!type.equals("local")) {
      Predicate<InetAddress> address = address();
      matches = matches.and(peer -> peer.address() != null && address.test(peer.address()));
    }
    AuthType method = method(single("method").text());
    CertificateCheck check = CertificateCheck.NONE;
    for (Word option : fields.stream().flatMap(List::stream).toList()) {
      check =
          switch (option.text()) {
            case "clientcert=verify-ca" -> CertificateCheck.VERIFY_CA;
            case "clientcert=verify-full" -> CertificateCheck.VERIFY_FULL;
            case "clientname=CN" -> check;
            default ->
                throw bad(
                    "option",
                    option.text().replaceFirst("=.*", ""),
                    "clientcert=verify-ca or clientcert=verify-full");
          };
    }
    if ((method == AuthType.CERT || check != CertificateCheck.NONE) && !type.equals("hostssl")) {
      throw new IllegalArgumentException("client certificates need a hostssl line");
    }
    if (method == AuthType.PEER && !type.equals("local")) {
      throw new IllegalArgumentException("the method peer needs a local line");
    }
    return new HbaRule(origin, matches, literals(databases), method, check);
  }

  /** The databases that a field names, or null if it has a keyword or pattern for others too. */
  private static @Nullable Set<String> literals(List<Word> words) {
    return words.stream().anyMatch(w -> w.is("all") || w.is("sameuser") || w.text().startsWith("/"))
        ? null
        : words.stream()
            .filter(w -> !w.is("replication"))
            .map(Word::text)
            .collect(Collectors.toSet());
  }

  private static Predicate<Peer> connection(String type) {
    return switch (type) {
      case "local" -> peer -> peer.address() == null;
      case "host", "hostnogssenc" -> peer -> true;
      case "hostssl" -> Peer::tls;
      case "hostnossl" -> peer -> !peer.tls();
      case "hostgssenc" -> peer -> false;
      default -> throw bad("connection type", type, "local, host, hostssl or hostnossl");
    };
  }

  private static Predicate<Peer> database(Word word) {
    if (word.is("replication")) {
      return Peer::physicalReplication;
    }
    if (word.is("samerole") || word.is("samegroup")) {
      throw bad("database", word.text(), "a name: Carpool does not know role memberships");
    }
    Predicate<String> name = name(word);
    return peer ->
        !peer.physicalReplication()
            && namesOf(peer.database()).stream()
                .anyMatch(word.is("sameuser") ? peer.user()::equals : name);
  }

  /** The console has two names, and a rule about one must not be dodged with the other. */
  private static Set<String> namesOf(String database) {
    return Config.CONSOLE_NAMES.contains(database) ? Config.CONSOLE_NAMES : Set.of(database);
  }

  private static Predicate<Peer> user(Word word) {
    if (!word.quoted() && word.text().startsWith("+")) {
      throw bad("user", word.text(), "a name: Carpool does not know role memberships");
    }
    Predicate<String> name = name(word);
    return peer -> name.test(peer.user());
  }

  private static Predicate<String> name(Word word) {
    String text = word.text();

    if (text.startsWith("/")) {
      if (text.contains("[:")) {
        throw bad("regular expression", text, "Java's syntax, such as \\d for [[:digit:]]");
      }
      return Pattern.compile(text.substring(1), Pattern.DOTALL).asPredicate();
    }
    return word.is("all") ? any -> true : text::equals;
  }

  private Predicate<InetAddress> address() {
    Word word = single("address");
    if (word.is("all")) {
      return any -> true;
    }
    List<Cidr> blocks =
        word.is("samehost") || word.is("samenet")
            ? interfaces(word.is("samenet"))
            : List.of(block(word.text()));
    return address -> blocks.stream().anyMatch(block -> block.contains(address));
  }

  private Cidr block(String text) {
    Cidr block;
    try {
      block = Cidr.parse(text);
    } catch (IllegalArgumentException e) {
      throw bad("address", text, "a block such as 10.0.0.0/8, or all, samehost or samenet");
    }
    if (text.contains("/")) {
      return block;
    }
    String mask = single("netmask").text();
    int bits = block.prefixLength();
    BigInteger ones =
        mask.matches("[0-9a-fA-F:.]+")
            ? new BigInteger(1, Cidr.parse(mask).address().getAddress())
            : BigInteger.ONE;
    int length = ones.bitCount();
    if (length > 0 && (ones.bitLength() != bits || ones.getLowestSetBit() != bits - length)) {
      throw bad("netmask", mask, "one such as 255.255.255.0, or " + text + "/" + bits);
    }
    return new Cidr(block.address(), length);
  }

  private static List<Cidr> interfaces(boolean wholeNetwork) {
    try {
      return NetworkInterface.networkInterfaces()
          .flatMap(device -> device.getInterfaceAddresses().stream())
          .map(
              own ->
                  new Cidr(
                      own.getAddress(),
                      wholeNetwork
                          ? own.getNetworkPrefixLength()
                          : own.getAddress().getAddress().length * 8))
          .toList();
    } catch (SocketException e) {
      throw new IllegalArgumentException("cannot list this host's addresses: " + e, e);
    }
  }

  private static @Nullable AuthType method(String name) {
    return switch (name) {
      case "reject" -> null;
      case "trust" -> AuthType.TRUST;
      case "password" -> AuthType.PASSWORD;
      case "md5" -> AuthType.MD5;
      case "scram-sha-256" -> AuthType.SCRAM_SHA_256;
      case "cert" -> AuthType.CERT;
      case "peer" -> AuthType.PEER;
      case "token" -> AuthType.TOKEN;
      default ->
          throw bad(
              "method", name, "trust, reject, password, md5, scram-sha-256, cert, peer or token");
    };
  }

  private List<Word> field(String what) {
    if (fields.isEmpty()) {
      throw new IllegalArgumentException("the line ends before the " + what);
    }
    return expand(fields.remove(), file, 0);
  }

  /** Puts the words of a file in place of each {@code @file}, which is relative to {@code from}. */
  private List<Word> expand(List<Word> words, Path from, int depth) {
    List<Word> all = new ArrayList<>();
    for (Word word : words) {
      if (word.quoted() || !word.text().startsWith("@") || word.is("@")) {
        all.add(word);
        continue;
      }
      Path listed = from.resolveSibling(word.text().substring(1));
      if (depth == MAX_DEPTH) {
        throw new IllegalArgumentException(listed + " is nested more than " + MAX_DEPTH + " deep");
      }
      onRead.accept(listed);
      for (String line : SecretFiles.lines(listed)) {
        split(line).forEach(field -> all.addAll(expand(field, listed, depth + 1)));
      }
    }
    return all;
  }

  private Word single(String what) {
    List<Word> words = field(what);
    if (words.size() != 1) {
      throw new IllegalArgumentException(
          (words.isEmpty() ? "no " : "more than one ") + what + " is given");
    }
    return words.get(0);
  }

  /** Fields end at white space, unless a comma came last; words end at a comma. */
  private static Deque<List<Word>> split(String line) {
    Deque<List<Word>> fields = new ArrayDeque<>();
    boolean continues = false;
    int at = 0;
    while (at < line.length() && line.charAt(at) != '#') {
      if (" \t,".indexOf(line.charAt(at)) >= 0) {
        at++;
        continue;
      }
      boolean quoted = line.charAt(at) == '"';
      boolean inQuotes = false;
      StringBuilder text = new StringBuilder();
      for (; at < line.length() && (inQuotes || " \t,#".indexOf(line.charAt(at)) < 0); at++) {
        char c = line.charAt(at);
        if (c != '"') {
          checkPlain(c, inQuotes);
          text.append(c);
        } else if (inQuotes && line.startsWith("\"\"", at)) {
          text.append(line.charAt(++at));
        } else {
          inQuotes = !inQuotes;
        }
      }
      if (inQuotes) {
        throw new IllegalArgumentException("a double quote is not closed");
      }
      if (!continues) {
        fields.add(new ArrayList<>());
      }
      fields.getLast().add(new Word(text.toString(), quoted));
      continues = line.startsWith(",", at);
    }
    return fields;
  }

  /** A word processor's quotes and spaces would become part of a name that then never matches. */
  private static void checkPlain(char c, boolean inQuotes) {
    if (!inQuotes && (Character.isSpaceChar(c) || (c >= '\u2018' && c <= '\u201f'))) {
      throw bad("character", "U+%04X".formatted((int) c), "a plain space or a straight quote");
    }
  }

  private static Predicate<Peer> anyOf(List<Predicate<Peer>> choices) {
    return peer -> choices.stream().anyMatch(choice -> choice.test(peer));
  }

  private static IllegalArgumentException bad(String what, String text, String expected) {
    return new IllegalArgumentException(
        "unsupported " + what + " \"" + text + "\"; expected " + expected);
  }
}
