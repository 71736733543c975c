package dev.carpool.stats;

/**
 * What one shape of statement has cost.
 *
 * @param calls the requests that ended with it
 * @param nanos from sending each to its ReadyForQuery
 * @param heldNanos how long it kept a server connection from others: while it ran, and until the
 *     client's next statement if the connection stayed lent. A shared read has its part of a batch
 * @param shared the calls that were answered from a shared connection
 * @param scrubs the transactions after which the connection needed a scrub for its sake; likewise
 *     {@code probes} and {@code pins}
 */
public record StatementCounts(
    long calls,
    long errors,
    long nanos,
    long maxNanos,
    long heldNanos,
    long shared,
    long scrubs,
    long probes,
    long pins) {

  /** What makes a statement heavy. */
  public long load() {
    return Math.max(nanos, heldNanos);
  }

  public StatementCounts plus(StatementCounts other) {
    return new StatementCounts(
        calls + other.calls,
        errors + other.errors,
        nanos + other.nanos,
        Math.max(maxNanos, other.maxNanos),
        heldNanos + other.heldNanos,
        shared + other.shared,
        scrubs + other.scrubs,
        probes + other.probes,
        pins + other.pins);
  }
}
