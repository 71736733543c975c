package dev.carpool.config;

/** The values of libpq's {@code sslmode}, with the same meanings. */
public enum SslMode {
  DISABLE,
  ALLOW,
  PREFER,
  REQUIRE,
  VERIFY_CA,
  VERIFY_FULL;

  /** Whether the other side must have a certificate that chains to a known CA. */
  public boolean verifies() {
    return this == VERIFY_CA || this == VERIFY_FULL;
  }
}
