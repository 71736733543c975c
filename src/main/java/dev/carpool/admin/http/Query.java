package dev.carpool.admin.http;

import io.vertx.core.MultiMap;
import io.vertx.core.json.JsonArray;
import io.vertx.core.json.JsonObject;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The rows that a reader has asked for: a filter, and where each list's page starts. */
final class Query {
  private static final int MAX_WORDS = 10;

  private final MultiMap parameters;
  private final List<String> words;

  Query(MultiMap parameters) {
    this.parameters = parameters;
    String filter = Objects.requireNonNullElse(parameters.get("filter"), "");
    words =
        Stream.of(plain(filter).split("\\s+"))
            .filter(word -> !word.isEmpty())
            .limit(MAX_WORDS)
            .toList();
  }

  boolean isFiltered() {
    return !words.isEmpty();
  }

  /** One page of the rows that have each word of the filter in one of their texts. */
  <T> JsonObject filtered(String list, int size, List<T> all, Function<T, JsonObject> row) {
    List<T> matching =
        words.isEmpty() ? all : all.stream().filter(item -> matches(row.apply(item))).toList();
    return page(list, size, matching, row).put("unfiltered", all.size());
  }

  /** One page of a list, or its last if the list has become too short for the one asked for. */
  <T> JsonObject page(String list, int size, List<T> all, Function<T, JsonObject> row) {
    String asked = parameters.get(list);
    int wanted = asked != null && asked.matches("\\d{1,9}") ? Integer.parseInt(asked) : 0;
    int from = Math.min(wanted, Math.max(0, all.size() - 1)) / size * size;
    return JsonObject.of(
        "total",
        all.size(),
        "from",
        from,
        "size",
        size,
        "rows",
        new JsonArray(all.stream().skip(from).limit(size).map(row).toList()));
  }

  private boolean matches(JsonObject row) {
    String texts =
        plain(
            row.stream()
                .map(Map.Entry::getValue)
                .filter(String.class::isInstance)
                .map(Object::toString)
                .collect(Collectors.joining("\n")));
    return words.stream().allMatch(texts::contains);
  }

  private static String plain(String text) {
    return text.toLowerCase(Locale.ROOT);
  }
}
