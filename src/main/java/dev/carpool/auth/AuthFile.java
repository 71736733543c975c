package dev.carpool.auth;

import dev.carpool.config.ConfigException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Users and their secrets, from a file in PgBouncer's {@code userlist.txt} format. A file that is
 * rewritten in place lacks users for a moment, so a user who is missing stays until the file has
 * had time to be completed. Immutable.
 */
public final class AuthFile {
  public static final AuthFile EMPTY = new AuthFile(Map.of(), Set.of(), Map.of());

  private static final Duration WHILE_PARTIAL = Duration.ofSeconds(1);

  /** A shell empties the file before it starts the program that will fill it. */
  private static final Duration WHILE_BLANK = Duration.ofSeconds(5);

  private static final String QUOTED = "\"((?:[^\"]++|\"\")*+)\"";

  /** PgBouncer ignores whatever follows the second field. */
  private static final Pattern ENTRY =
      Pattern.compile(QUOTED + "[ \\t]+" + QUOTED + "(?:[ \\t;#].*)?");

  /** The entry of a user who is no longer listed, and its end by {@link System#nanoTime}. */
  private record Missing(StoredPassword stored, long until) {}

  private final Map<String, StoredPassword> users;
  private final Set<String> passwordless;
  private final Map<String, Missing> missing;
  private final Optional<StoredPassword> typical;

  private AuthFile(
      Map<String, StoredPassword> users, Set<String> passwordless, Map<String, Missing> missing) {
    this.passwordless = passwordless;
    this.users = users;
    this.missing = missing;
    List<StoredPassword> all = new ArrayList<>(users.values());
    missing.values().forEach(entry -> all.add(entry.stored));
    Map<Class<?>, Integer> counts = new HashMap<>();
    all.forEach(stored -> counts.merge(stored.getClass(), 1, Integer::sum));
    typical =
        all.stream().max(Comparator.comparing(stored -> counts.getOrDefault(stored.getClass(), 0)));
  }

  /** Reads the file, blocking. Throws a {@link ConfigException} that never quotes a secret. */
  public static AuthFile load(Path file) {
    return EMPTY.next(file);
  }

  /** Like {@link #load}, for a later version of this file. */
  public AuthFile next(Path file) {
    Map<String, StoredPassword> listed = new HashMap<>();
    Set<String> bare = new HashSet<>();
    List<String> lines = SecretFiles.lines(file);
    for (int i = 0; i < lines.size(); i++) {
      String line = lines.get(i).strip();
      if (line.isEmpty() || line.startsWith(";") || line.startsWith("#")) {
        continue;
      }
      try {
        add(listed, bare, line);
      } catch (IllegalArgumentException e) {
        throw new ConfigException(file + ":" + (i + 1) + ": " + e.getMessage(), e);
      }
    }
    // Counted from the change, since a file is read only when it is needed.
    Duration grace = lines.stream().allMatch(String::isBlank) ? WHILE_BLANK : WHILE_PARTIAL;
    long left = TimeUnit.MILLISECONDS.toNanos(grace.toMillis() - millisSinceChange(file));
    long now = System.nanoTime();
    Map<String, Missing> absent = new HashMap<>();
    users.forEach((user, stored) -> absent.put(user, new Missing(stored, now + left)));
    missing.forEach(
        (user, entry) ->
            absent.put(user, new Missing(entry.stored, now + Math.min(left, entry.until - now))));
    absent.keySet().removeAll(listed.keySet());
    absent.values().removeIf(entry -> entry.until - now <= 0);
    return new AuthFile(listed, bare, absent);
  }

  public Optional<StoredPassword> find(String user) {
    Missing entry = missing.get(user);
    return entry != null && entry.until - System.nanoTime() > 0
        ? Optional.of(entry.stored)
        : Optional.ofNullable(users.get(user));
  }

  /** Whether the user has an entry, be it with an empty password. */
  public boolean lists(String user) {
    return passwordless.contains(user) || find(user).isPresent();
  }

  /** An entry of the most common form, which the challenge for an unknown user imitates. */
  public Optional<StoredPassword> typical() {
    return typical;
  }

  private static long millisSinceChange(Path file) {
    try {
      return Math.max(0, System.currentTimeMillis() - Files.getLastModifiedTime(file).toMillis());
    } catch (IOException e) {
      throw new ConfigException(file + ": cannot be read: " + e, e);
    }
  }

  /** The last entry for a user wins, as in PgBouncer, and an empty password matches nothing. */
  private static void add(
      Map<String, StoredPassword> users, Set<String> passwordless, String line) {
    Matcher entry = ENTRY.matcher(line);
    if (!entry.matches()) {
      throw new IllegalArgumentException(
          "expected \"user\" \"password\", each in straight double quotes");
    }
    String user = entry.group(1).replace("\"\"", "\"");
    String secret = entry.group(2).replace("\"\"", "\"");
    if (secret.isEmpty()) {
      users.remove(user);
      passwordless.add(user);
    } else {
      users.put(user, StoredPassword.parse(secret));
    }
  }
}
