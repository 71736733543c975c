package dev.carpool.config;

/** Whether a listener with a certificate also takes unencrypted clients. */
public enum TlsMode {
  OPTIONAL,
  REQUIRED
}
