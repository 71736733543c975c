package dev.carpool.pool;

/** What the tests with no I/O put around a pool. */
final class Simulated {
  /** A server that never refuses a login. */
  static final Replacement ASSURED =
      new Replacement() {
        @Override
        public boolean isAssured() {
          return true;
        }

        @Override
        public boolean isAssuredLater() {
          return true;
        }

        @Override
        public boolean isRuledOut() {
          return false;
        }
      };

  /** A waiter that takes any connection, and must get one. */
  abstract static class AnyWaiter<M extends PoolEntry> implements Waiter<M> {
    private final Object key;
    private final long since;

    AnyWaiter(Object key, long since) {
      this.key = key;
      this.since = since;
    }

    @Override
    public Object key() {
      return key;
    }

    @Override
    public M preferred() {
      return null;
    }

    @Override
    public long since() {
      return since;
    }

    @Override
    public void timedOut() {
      throw new AssertionError("timed out");
    }

    @Override
    public void refused(Throwable cause) {
      throw new AssertionError(cause);
    }
  }

  private Simulated() {}
}
