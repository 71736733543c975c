package dev.carpool.auth;

import dev.carpool.auth.Credential.Password;
import dev.carpool.config.ConfigException;
import java.io.IOException;
import java.nio.charset.CharacterCodingException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.List;

/** Reads the text files that logins depend on, blocking. Throws {@link ConfigException}. */
public final class SecretFiles {
  private SecretFiles() {}

  /** The first line of a file. */
  public static Password password(Path file) {
    List<String> lines = lines(file);
    if (lines.isEmpty() || lines.get(0).isEmpty()) {
      throw new ConfigException(file + ": the first line must be a password, and is empty");
    }
    return Credential.password(lines.get(0));
  }

  static List<String> lines(Path file) {
    try {
      return Files.readString(file).replaceFirst("^\uFEFF", "").lines().toList();
    } catch (NoSuchFileException e) {
      throw new ConfigException(file + ": no such file", e);
    } catch (CharacterCodingException e) {
      throw new ConfigException(file + ": not UTF-8 text; save it as UTF-8", e);
    } catch (IOException e) {
      throw new ConfigException(file + ": cannot be read: " + e, e);
    }
  }
}
