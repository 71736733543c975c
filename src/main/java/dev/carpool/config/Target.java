package dev.carpool.config;

/** Which of a backend's hosts may serve a pool. */
public enum Target {
  PRIMARY,
  STANDBY,
  PREFER_STANDBY,
  ANY
}
