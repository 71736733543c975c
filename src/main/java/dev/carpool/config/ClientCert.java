package dev.carpool.config;

/** Whether a listener asks TLS clients for a certificate. */
public enum ClientCert {
  NONE,
  OPTIONAL,
  REQUIRED
}
