package dev.carpool.config;

/** The system interface that sockets are driven through. */
public enum TransportKind {
  EPOLL,
  IO_URING,
  NIO
}
