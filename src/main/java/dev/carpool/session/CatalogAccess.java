package dev.carpool.session;

import java.util.Set;

/**
 * What a server that has been hardened keeps from Carpool.
 *
 * @param denied the catalogs that the login role may not read, and set_config or ddl_check if some
 *     role may not run it
 */
public record CatalogAccess(Set<String> denied) {
  public static final CatalogAccess FULL = new CatalogAccess(Set.of());

  /** For a connection that has not been asked. */
  public static final CatalogAccess UNKNOWN = new CatalogAccess(Set.of("set_config"));

  public boolean has(String object) {
    return !denied.contains(object);
  }

  public boolean hasSetConfig() {
    return has("set_config");
  }

  public boolean hasTypes() {
    return has("pg_type") && has("pg_attribute") && has("pg_class");
  }

  public boolean hasDdlCheck() {
    return has("ddl_check");
  }
}
