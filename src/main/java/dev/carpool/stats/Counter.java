package dev.carpool.stats;

import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CopyOnWriteArrayList;
import org.jspecify.annotations.Nullable;

/**
 * One series that every pool counts. A feature declares its own, as constants of the class that
 * counts them. Safe on any thread.
 *
 * @param name the metric's, without prefix or suffix
 * @param reason the value of the {@code reason} label, if the metric has one
 * @param index its place in a {@link Stats}
 */
public record Counter(String name, String help, @Nullable String reason, int index) {
  private static final String ERRORS = "errors";
  private static final List<Counter> DECLARED = new CopyOnWriteArrayList<>();

  public static Counter of(String name, String help) {
    return declare(name, help, null);
  }

  /** One series of a metric that has a {@code reason} for each constant of an enum. */
  public static Counter of(String name, String help, Enum<?> reason) {
    return declare(name, help, reason.name().toLowerCase(Locale.ROOT));
  }

  public static Counter error(String reason) {
    return declare(ERRORS, "Errors.", reason);
  }

  public boolean isError() {
    return name.equals(ERRORS);
  }

  /** The counters of all classes that have been initialised. */
  public static List<Counter> all() {
    return Collections.unmodifiableList(DECLARED);
  }

  private static synchronized Counter declare(String name, String help, @Nullable String reason) {
    Counter counter = new Counter(name, help, reason, DECLARED.size());
    DECLARED.add(counter);
    return counter;
  }
}
