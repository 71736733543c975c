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
  TOKEN
}
