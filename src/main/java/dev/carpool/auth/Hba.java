package dev.carpool.auth;

import dev.carpool.auth.HbaRule.CertificateCheck;
import dev.carpool.config.AuthType;
import dev.carpool.config.ConfigException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Consumer;

/** Login rules, of which the first that matches a client decides. Immutable. */
public record Hba(List<HbaRule> rules) {

  /** One method for everybody. */
  public static Hba of(AuthType method) {
    return new Hba(
        List.of(new HbaRule("auth_type", peer -> true, null, method, CertificateCheck.NONE)));
  }

  /** Reads a file in {@code pg_hba.conf} syntax, blocking. Throws {@link ConfigException}. */
  public static Hba load(Path file) {
    return load(file, listed -> {});
  }

  /** The files that its rules name with {@code @}, up to the first mistake. Blocks. */
  public static Set<Path> listsOf(Path file) {
    Set<Path> lists = new HashSet<>();
    try {
      load(file, lists::add);
    } catch (ConfigException e) {
      // Whoever loads the rules reports it.
    }
    return lists;
  }

  private static Hba load(Path file, Consumer<Path> onRead) {
    List<HbaRule> rules = new ArrayList<>();
    List<String> lines = SecretFiles.lines(file);
    int next = 0;
    while (next < lines.size()) {
      String origin = file + ":" + (next + 1);
      String line = lines.get(next++);
      while (line.endsWith("\\")) {
        line =
            line.substring(0, line.length() - 1) + (next < lines.size() ? lines.get(next++) : "");
      }
      try {
        HbaLine.parse(origin, line, file, onRead).ifPresent(rules::add);
      } catch (IllegalArgumentException | ConfigException e) {
        throw new ConfigException(origin + ": " + e.getMessage(), e);
      }
    }
    if (rules.isEmpty()) {
      throw new ConfigException(file + ": has no rules, so nobody could log in");
    }
    return new Hba(List.copyOf(rules));
  }

  public Optional<HbaRule> match(Peer peer) {
    return rules.stream().filter(rule -> rule.matches().test(peer)).findFirst();
  }
}
