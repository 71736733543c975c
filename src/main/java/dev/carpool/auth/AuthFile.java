package dev.carpool.auth;

import dev.carpool.config.ConfigException;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Users and their secrets, from a file in PgBouncer's {@code userlist.txt} format. Immutable. */
public final class AuthFile {
  public static final AuthFile EMPTY = new AuthFile(Map.of());

  private static final String QUOTED = "\"((?:[^\"]++|\"\")*+)\"";

  /** PgBouncer ignores whatever follows the second field. */
  private static final Pattern ENTRY =
      Pattern.compile(QUOTED + "[ \\t]+" + QUOTED + "(?:[ \\t;#].*)?");

  private final Map<String, StoredPassword> users;
  private final Optional<StoredPassword> typical;

  private AuthFile(Map<String, StoredPassword> users) {
    this.users = users;
    Map<Class<?>, Integer> counts = new HashMap<>();
    users.values().forEach(stored -> counts.merge(stored.getClass(), 1, Integer::sum));
    typical =
        users.values().stream()
            .max(Comparator.comparing(stored -> counts.getOrDefault(stored.getClass(), 0)));
  }

  /** Reads the file, blocking. Throws a {@link ConfigException} that never quotes a secret. */
  public static AuthFile load(Path file) {
    Map<String, StoredPassword> users = new HashMap<>();
    List<String> lines = SecretFiles.lines(file);
    for (int i = 0; i < lines.size(); i++) {
      String line = lines.get(i).strip();
      if (line.isEmpty() || line.startsWith(";") || line.startsWith("#")) {
        continue;
      }
      try {
        add(users, line);
      } catch (IllegalArgumentException e) {
        throw new ConfigException(file + ":" + (i + 1) + ": " + e.getMessage(), e);
      }
    }
    return new AuthFile(users);
  }

  public Optional<StoredPassword> find(String user) {
    return Optional.ofNullable(users.get(user));
  }

  /** An entry of the most common form, which the challenge for an unknown user imitates. */
  public Optional<StoredPassword> typical() {
    return typical;
  }

  /** The last entry for a user wins, as in PgBouncer, and an empty password matches nothing. */
  private static void add(Map<String, StoredPassword> users, String line) {
    Matcher entry = ENTRY.matcher(line);
    if (!entry.matches()) {
      throw new IllegalArgumentException(
          "expected \"user\" \"password\", each in straight double quotes");
    }
    String user = entry.group(1).replace("\"\"", "\"");
    String secret = entry.group(2).replace("\"\"", "\"");
    if (secret.isEmpty()) {
      users.remove(user);
    } else {
      users.put(user, StoredPassword.parse(secret));
    }
  }
}
