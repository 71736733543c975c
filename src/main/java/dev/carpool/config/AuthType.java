package dev.carpool.config;

/** How clients log in on a listener that has no HBA file. */
public enum AuthType {
  AUTO,
  TRUST,
  PASSWORD,
  MD5,
  SCRAM_SHA_256,
  CERT,
  PEER,
  TOKEN;

  /** Whether Carpool itself finds out who the client is, given whether it has stored passwords. */
  public boolean isCheckedByCarpool(boolean storesPasswords) {
    return this != TRUST && (storesPasswords || (this != AUTO && this != PASSWORD));
  }
}
