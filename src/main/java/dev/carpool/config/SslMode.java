package dev.carpool.config;

/** The values of libpq's {@code sslmode}, with the same meanings. */
public enum SslMode {
  DISABLE,
  ALLOW,
  PREFER,
  REQUIRE,
  VERIFY_CA,
  VERIFY_FULL
}
