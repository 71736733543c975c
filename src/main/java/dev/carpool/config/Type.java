package dev.carpool.config;

import java.math.BigDecimal;
import java.math.RoundingMode;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Function;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/**
 * How a setting's text becomes its value.
 *
 * @param label a word for the value in the command's help
 * @param accepts the valid values, in words
 * @param list whether the file may give a YAML sequence
 */
record Type<T>(String label, String accepts, boolean list, Parser<T> parser) {
  private static final Pattern WHOLE =
      Pattern.compile("\\+?\\d{1,3}(?:_\\d{3}){1,3}|\\+?\\d{1,12}");
  private static final Pattern TIME =
      Pattern.compile("(\\d{1,12}(?:\\.\\d{1,6})?) ?(ms|s|min|m|h|d)?");
  private static final long MAX_SECONDS = 2_147_483;

  /** Turns items into a value, or throws IllegalArgumentException to say what it expected. */
  interface Parser<T> {
    /** Parses one item, or any number for a list. Relative paths start at {@code base}. */
    T parse(List<String> items, Path base);
  }

  private static <T> Type<T> scalar(
      String label, String accepts, Function<String, Optional<T>> read) {
    return new Type<>(
        label,
        accepts,
        false,
        (items, base) ->
            read.apply(items.get(0))
                .orElseThrow(() -> new IllegalArgumentException("expected " + accepts)));
  }

  static Type<Integer> integer(int min, int max) {
    return scalar("N", "a whole number from " + min + " to " + max, text -> whole(text, min, max));
  }

  static Type<Integer> integerOrAuto(int min, int max) {
    return scalar(
        "N",
        "auto, or a whole number from " + min + " to " + max,
        text -> text.equalsIgnoreCase("auto") ? Optional.of(Settings.AUTO) : whole(text, min, max));
  }

  private static Optional<Integer> whole(String text, int min, int max) {
    return Optional.of(text)
        .filter(WHOLE.asMatchPredicate())
        .map(t -> Long.parseLong(t.replace("_", "")))
        .filter(n -> n >= min && n <= max)
        .map(Long::intValue);
  }

  static Type<Duration> time() {
    return scalar(
        "TIME",
        "a time from 0 to " + MAX_SECONDS + " seconds, such as 30, 500ms, 10m or 1h",
        Type::duration);
  }

  static Type<Duration> positiveTime() {
    return scalar(
        "TIME",
        "a time from 1ms to " + MAX_SECONDS + " seconds, such as 30, 500ms, 10m or 1h",
        text -> duration(text).filter(d -> !d.isZero()));
  }

  /** As PostgreSQL's thresholds for logging are given. */
  static Type<Optional<Duration>> millisOrOff() {
    return scalar(
        "TIME",
        "-1, or a time in milliseconds or with a unit, such as 250 or 2s",
        text ->
            text.equals("-1")
                ? Optional.of(Optional.empty())
                : duration(text.matches("[\\d.]+") ? text + "ms" : text)
                    .flatMap(time -> Optional.of(Optional.of(time))));
  }

  private static Optional<Duration> duration(String text) {
    Matcher m = TIME.matcher(text);
    if (!m.matches()) {
      return Optional.empty();
    }
    long unit =
        switch (Objects.requireNonNullElse(m.group(2), "s")) {
          case "ms" -> 1;
          case "m", "min" -> 60_000;
          case "h" -> 3_600_000;
          case "d" -> 86_400_000;
          default -> 1000;
        };
    // Rounding up keeps a tiny timeout from becoming zero, which means off.
    double millis =
        new BigDecimal(m.group(1))
            .multiply(BigDecimal.valueOf(unit))
            .setScale(0, RoundingMode.UP)
            .doubleValue();
    return millis > MAX_SECONDS * 1000
        ? Optional.empty()
        : Optional.of(Duration.ofMillis((long) millis));
  }

  static Type<Boolean> bool() {
    return scalar(
        "BOOL",
        "true or false",
        text ->
            switch (text.toLowerCase(Locale.ROOT)) {
              case "true", "on", "yes", "1" -> Optional.of(true);
              case "false", "off", "no", "0" -> Optional.of(false);
              default -> Optional.empty();
            });
  }

  /** One of an enum's constants, in any case, with hyphens and underscores alike. */
  static <E extends Enum<E>> Type<E> choice(Class<E> type, char separator) {
    List<E> all = List.of(type.getEnumConstants());
    String names =
        all.stream()
            .map(e -> e.name().toLowerCase(Locale.ROOT).replace('_', separator))
            .collect(Collectors.joining(", "));
    return scalar(
        "WORD",
        "one of " + names,
        text ->
            all.stream()
                .filter(e -> e.name().equalsIgnoreCase(text.replace('-', '_')))
                .findFirst());
  }

  static <E extends Enum<E>> Type<E> choice(Class<E> type) {
    return choice(type, '-');
  }

  static Type<String> text() {
    // A NUL would end the string early in a protocol message.
    return scalar(
        "TEXT", "text", text -> Optional.of(text).filter(t -> !t.isEmpty() && t.indexOf(0) < 0));
  }

  static Type<String> bindHost() {
    return scalar(
        "HOST",
        "one host name or IP address, without a port; * is every interface",
        text -> {
          String host = text.equals("*") ? "0.0.0.0" : text.replaceFirst("^\\[(.*)]$", "$1");
          return Optional.of(host)
              .filter(
                  h ->
                      h.matches(
                          "\\w[\\w.-]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*(%[\\w.-]+)?"));
        });
  }

  static Type<Path> path() {
    return new Type<>("PATH", "a path", false, (items, base) -> base.resolve(items.get(0)));
  }

  static Type<String> pathOrUrl() {
    return new Type<>(
        "PATH|URL",
        "a path or an HTTP(S) URL",
        false,
        (items, base) ->
            isUrl(items.get(0)) ? items.get(0) : base.resolve(items.get(0)).toString());
  }

  static boolean isUrl(String text) {
    return text.startsWith("https://") || text.startsWith("http://");
  }

  static <T> Type<List<T>> listOf(String label, String accepts, Function<String, T> item) {
    return new Type<>(
        label + ",...",
        accepts,
        true,
        (items, base) -> items.stream().map(item).distinct().toList());
  }

  static Type<List<String>> names() {
    return listOf("NAME", "a list of names", name -> name);
  }

  static Type<List<HostPort>> addresses(int defaultPort) {
    return listOf(
        "HOST:PORT",
        "a list of HOST:PORT; the port defaults to " + defaultPort,
        text -> HostPort.parse(text, defaultPort));
  }

  static Type<List<HostPort>> servers() {
    return listOf(
        "HOST:PORT",
        "a list of HOST:PORT or /DIR:PORT; the port defaults to 5432",
        HostPort::server);
  }

  static Type<List<String>> command() {
    String accepts = "a list of a program and its arguments";
    return new Type<>(
        "PROGRAM,...",
        accepts,
        true,
        (items, base) -> {
          if (items.isEmpty()) {
            return List.of();
          }
          String program = items.get(0);
          // A command line in one string would be taken for a program's name.
          if (!program.matches("\\S+") || items.stream().anyMatch(item -> item.indexOf(0) >= 0)) {
            throw new IllegalArgumentException("expected " + accepts);
          }
          List<String> words = new ArrayList<>(items);
          words.set(
              0,
              program.contains("/") ? base.resolve(program).toAbsolutePath().toString() : program);
          return List.copyOf(words);
        });
  }

  static Type<TlsVersion> tlsVersion() {
    return scalar(
        "VERSION",
        "one of TLSv1.2, TLSv1.3",
        text ->
            switch (text.toLowerCase(Locale.ROOT)) {
              case "tlsv1.2" -> Optional.of(TlsVersion.V1_2);
              case "tlsv1.3" -> Optional.of(TlsVersion.V1_3);
              default -> Optional.empty();
            });
  }

  /** This list type, refusing an empty list. */
  Type<T> nonEmpty() {
    return new Type<>(
        label,
        accepts,
        list,
        (items, base) -> {
          if (items.isEmpty()) {
            throw new IllegalArgumentException("expected " + accepts);
          }
          return parser.parse(items, base);
        });
  }

  /** This scalar type, where empty text means that there is no value. */
  Type<Optional<T>> optional() {
    return new Type<>(
        label,
        accepts,
        false,
        (items, base) ->
            items.get(0).isEmpty() ? Optional.empty() : Optional.of(parser.parse(items, base)));
  }

  /** Cuts text into items: at commas for a list, not at all otherwise. */
  List<String> items(String text) {
    if (equals(SessionSettings.TYPE)) {
      return SessionSettings.items(text);
    }
    return list
        ? Arrays.stream(text.split(",", -1))
            .map(String::strip)
            .filter(item -> !item.isEmpty())
            .toList()
        : List.of(text.strip());
  }
}
