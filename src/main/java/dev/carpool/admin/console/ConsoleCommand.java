package dev.carpool.admin.console;

import io.vertx.core.Future;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** A parsed console statement. */
sealed interface ConsoleCommand {
  /** Returns rows. */
  record Show(Report<?> report) implements ConsoleCommand {}

  /** Changes the process, so it is for admin_users only. */
  record Act(String verb, @Nullable String database, Supplier<Future<?>> action)
      implements ConsoleCommand {}

  /** Something that drivers send unasked, which needs no more than its command tag. */
  record Courtesy(String tag) implements ConsoleCommand {}

  /** Forgets one prepared statement, or all of them. */
  record Deallocate(@Nullable String name, String tag) implements ConsoleCommand {}

  /** Only blanks and comments. */
  record Empty() implements ConsoleCommand {}
}
