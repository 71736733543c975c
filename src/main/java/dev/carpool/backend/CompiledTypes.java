package dev.carpool.backend;

import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * The types that routines' variables got when one backend compiled them, which neither DDL nor
 * another search path changes. Each {@code layout} of a reach is kept with a text that has it, so
 * that it can be looked up again. Belongs to the connection's event loop.
 */
public final class CompiledTypes {
  private static final int MAX_LAYOUTS = 256;
  private static final int MAX_FIXED = 4096;

  private final Map<Long, Analysis> layouts = new LinkedHashMap<>(0);

  /**
   * Variables' types in the form of a reach's {@code fixedTypes}, from when each was first
   * compiled.
   */
  private final Map<String, String> fixed = new HashMap<>(0);

  private final Authors authors = new Authors();

  /** The search path and roles that they were compiled under, if that may matter. */
  private @Nullable String path;

  /** Some routine is known to have variables whose types the search path decides. */
  private boolean followPath;

  private long confirmedAt;
  private boolean outdated;

  /** Records a text that has run, and its layout by facts from this time. */
  public void add(long layout, Analysis text, long since, Session client) {
    authors.add(client.id());
    confirmedAt = layouts.isEmpty() ? since : confirmedAt;
    if (layouts.size() < MAX_LAYOUTS) {
      layouts.putIfAbsent(layout, text);
    } else {
      outdated |= !layouts.containsKey(layout);
    }
  }

  /**
   * Records the type that some variable has got.
   *
   * @param certain it was the same before the routine ran
   */
  public void fix(String name, String bySchema, boolean certain) {
    outdated |= !certain || fixed.size() >= MAX_FIXED;
    if (fixed.size() < MAX_FIXED) {
      fixed.put(name, bySchema);
    }
  }

  /** Roughly what it would retain if no cache had the texts. */
  long bytes() {
    return 200L * fixed.size() + layouts.values().stream().mapToLong(Analysis::weight).sum();
  }

  public boolean hasFixed(String name) {
    return fixed.containsKey(name);
  }

  /**
   * Records that variables may have got the types that a client's search path gives their names.
   *
   * @param known some routine is known to have such variables
   * @param moved the path may have changed on the way, so that they suit this client alone
   */
  public void addPath(Session client, boolean known, boolean moved) {
    authors.add(client.id());
    followPath |= known;
    path = moved ? Long.toString(client.id()) : path == null ? pathOf(client) : path;
  }

  /** Whether another client may have given a variable a type that DDL can outdate. */
  public boolean hasStrangersFor(Session client) {
    return !fixed.isEmpty() && authors.hasStrangersFor(client);
  }

  /** Whether the client must keep its path, if it is to call routines here. */
  public boolean bindsPathOf(Session client) {
    return followPath && authors.hasStrangersFor(client);
  }

  /**
   * Whether variables of these types have got others here than they would get now.
   *
   * @param paths those that routines set for themselves
   */
  public boolean contradicts(Map<String, String> present, Set<String> paths, Session client) {
    for (Map.Entry<String, String> type : present.entrySet()) {
      String compiled = fixed.get(type.getKey());
      if (compiled != null
          && !compiled.equals(type.getValue())
          && differ(compiled, type.getValue(), paths, client)) {
        return true;
      }
    }
    return false;
  }

  /**
   * A type in a further schema matters only if the client's path, or a routine's, may lead there.
   */
  private static boolean differ(
      String compiled, String present, Set<String> paths, Session client) {
    Set<String> lines = compiled.lines().collect(Collectors.toSet());
    Set<String> schemas = lines.stream().map(CompiledTypes::schemaOf).collect(Collectors.toSet());
    List<String> path = schemasOf(client.value("search_path"));
    List<String> own = schemasOf(String.join(",", paths));
    return present
        .lines()
        .filter(line -> !lines.contains(line))
        .map(CompiledTypes::schemaOf)
        .anyMatch(
            schema ->
                schemas.contains(schema)
                    || path.stream().anyMatch(schema::equalsIgnoreCase)
                    || own.stream().anyMatch(schema::equalsIgnoreCase)
                    || own.contains("$user")
                    || (path.contains("$user")
                        && (schema.equals(client.value("role"))
                            || schema.equals(client.value("session_authorization")))));
  }

  private static List<String> schemasOf(String path) {
    return List.of(path.split("\"?\\s*,\\s*\"?|^\"|\"$", -1));
  }

  private static String schemaOf(String line) {
    return line.substring(line.indexOf(' ') + 1);
  }

  public boolean isEmpty() {
    return layouts.isEmpty();
  }

  /** Whether a backend of the client's own would have compiled the same, as far as is known. */
  public boolean suit(Session client) {
    return (!outdated || authors.isOnly(client))
        && (path == null || path.equals(pathOf(client)) || path.equals(Long.toString(client.id())));
  }

  /** The role decides what $user is, and which schemas of the path count. */
  private static String pathOf(Session client) {
    return String.join(
        "\0",
        client.value("search_path"),
        client.value("role"),
        client.value("session_authorization"));
  }

  public boolean isConfirmedSince(long time) {
    return layouts.isEmpty() || confirmedAt - time >= 0;
  }

  public List<Analysis> texts() {
    return List.copyOf(layouts.values());
  }

  /**
   * Compares the layouts that the {@link #texts} have by facts from this time.
   *
   * @param doubted they may have changed though their layouts do not show it
   */
  public void confirm(List<Long> present, long since, boolean doubted) {
    outdated |= doubted || !present.equals(List.copyOf(layouts.keySet()));
    confirmedAt = since;
  }
}
