package dev.carpool.session;

import java.util.Collection;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * An immutable set of settings by name, as wire strings. It serves for the settings that a client
 * carries, in the database's encoding, and for the parameters that a server reports.
 */
public final class Parameters {
  public static final Parameters NONE = new Parameters(Map.of());

  /** The value of a custom setting that exists and has been given none. No real value has a NUL. */
  public static final String UNSET = "\0";

  private final Map<String, String> map;
  private final int hash;
  private final long weight;
  private long tenant;
  private boolean knowsTenant;

  private Parameters(Map<String, String> map) {
    this.map = Collections.unmodifiableMap(map);
    this.hash = map.hashCode();
    this.weight = weigh(map.entrySet());
  }

  /** Roughly how many bytes these settings retain: an entry and two strings for each. */
  public static long weigh(Collection<Map.Entry<String, String>> settings) {
    long bytes = 0;
    for (Map.Entry<String, String> entry : settings) {
      bytes += 128 + entry.getKey().length() + entry.getValue().length();
    }
    return bytes;
  }

  /** These values after an edit, interned. */
  public Parameters edit(Interner<Parameters> interner, Consumer<Map<String, String>> edit) {
    Map<String, String> copy = new LinkedHashMap<>(map);
    edit.accept(copy);
    return copy.isEmpty() ? NONE : interner.intern(new Parameters(copy));
  }

  public @Nullable String get(String name) {
    return map.get(name);
  }

  public String get(String name, String otherwise) {
    return map.getOrDefault(name, otherwise);
  }

  /** Roughly how many bytes this retains. */
  public long weight() {
    return weight;
  }

  /** The number of the tenant that these settings stand for; see {@link Tenants}. */
  public long tenant() {
    if (!knowsTenant && !map.isEmpty()) {
      tenant = Tenants.of(map);
      knowsTenant = true;
    }
    return tenant;
  }

  public Map<String, String> asMap() {
    return map;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Parameters values && hash == values.hash && map.equals(values.map);
  }

  @Override
  public int hashCode() {
    return hash;
  }
}
