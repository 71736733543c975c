package dev.carpool.config;

import java.util.List;

/** The oldest version of TLS that a connection may use. */
public enum TlsVersion {
  V1_2,
  V1_3;

  /** This version and the later ones, as Java names them. */
  public List<String> andLater() {
    return this == V1_2 ? List.of("TLSv1.3", "TLSv1.2") : List.of("TLSv1.3");
  }
}
