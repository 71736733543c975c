package dev.carpool.e2e.sharing;

import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.ServerMessages;
import dev.carpool.fixture.Tap;
import dev.carpool.fixture.Wire;
import dev.carpool.stats.Counter;
import dev.carpool.stats.Stats;
import java.util.List;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Clients of a small pool whose reads can be made to wait together, so that they may share. */
final class Crowd implements AutoCloseable {
  static final int SIZE = 8;
  private static final String SCHEMA =
      """
      CREATE TABLE items AS SELECT n AS id, 'item' || n AS name, n % 3 AS kind FROM generate_series(0, 99) n;
      CREATE TABLE kinds AS SELECT n AS id, 'kind' || n AS name FROM generate_series(0, 2) n;
      CREATE VIEW named AS SELECT id, upper(name) AS name FROM items;
      CREATE SEQUENCE ticket
      """;

  final Tap tap = new Tap();
  final EmbeddedCarpool pooler;
  private final List<Wire> gates;
  private final Wire direct;
  private List<Wire> clients;

  Crowd(int poolSize, String... settings) {
    pooler =
        EmbeddedCarpool.start(
            tap,
            Stream.concat(Stream.of("max_pool_size: " + poolSize), Stream.of(settings))
                .toArray(String[]::new));
    direct = pooler.socket(pooler.direct()).login();
    direct.sql(SCHEMA);
    gates = pooler.clients(poolSize);
    clients = pooler.clients(SIZE);
  }

  /** Returns each client's simple Query, with its number in place of every #. */
  static IntFunction<byte[]> asking(String sql) {
    return i -> query(sql.replace("#", "" + i));
  }

  static IntFunction<byte[]> plainRead() {
    return asking("SELECT name FROM items WHERE id = #");
  }

  /** Returns requests in which one client's differs from the rest. */
  static IntFunction<byte[]> except(int odd, byte[] request, IntFunction<byte[]> others) {
    return i -> i == odd ? request : others.apply(i);
  }

  Wire client(int index) {
    return clients.get(index);
  }

  List<Wire> clients() {
    return clients;
  }

  /** Replaces the clients. */
  void seat(int count, IntFunction<Wire> client) {
    clients = IntStream.range(0, count).mapToObj(client).toList();
  }

  /**
   * Queues a request from each client while the pool is full, runs an action, and frees the pool.
   */
  void send(IntFunction<byte[]> requests, Runnable whileQueued) {
    gates.forEach(gate -> gate.sql("BEGIN; SELECT 1"));
    long expected = pooler.count(Stats.REQUESTS_STARTED) + clients.size();
    for (int i = 0; i < clients.size(); i++) {
      clients.get(i).send(requests.apply(i));
    }
    eventually().until(() -> pooler.count(Stats.REQUESTS_STARTED) >= expected);
    whileQueued.run();
    gates.forEach(gate -> gate.sql("COMMIT"));
  }

  void send(IntFunction<byte[]> requests) {
    send(requests, () -> {});
  }

  /** Sends requests together and returns the replies. */
  List<ServerMessages> ask(IntFunction<byte[]> requests) {
    send(requests);
    return clients.stream().map(client -> client.until("Z")).toList();
  }

  /** Sends requests together, and asserts that each reply is what a direct connection gets. */
  void askAndCompare(IntFunction<byte[]> requests) {
    List<ServerMessages> replies = ask(requests);
    for (int i = 0; i < replies.size(); i++) {
      assertThat(replies.get(i).messages())
          .isEqualTo(direct.send(requests.apply(i)).until("Z").messages());
    }
  }

  /** Prepares a statement in every client, and in the direct connection. */
  void prepare(String name, String sql) {
    direct.batch(parse(name, sql));
    clients.forEach(client -> client.batch(parse(name, sql)));
  }

  /** Repeats requests until all of a round are answered from shared connections. */
  void warm(IntFunction<byte[]> requests) {
    eventually()
        .alias("a round of shared reads")
        .until(() -> shared(() -> ask(requests).forEach(ServerMessages::expect)) == clients.size());
  }

  /** Repeats an action until the given counter shows that it took the path under test. */
  void warmThen(IntFunction<byte[]> requests, Counter counter, Runnable action) {
    eventually()
        .alias(counter.name())
        .until(
            () -> {
              warm(requests);
              return pooler.growth(counter, action) > 0;
            });
  }

  /** Asserts that requests do not share, in more rounds than a read needs to earn it. */
  void assertNeverShared(IntFunction<byte[]> requests) {
    for (int round = 0; round < 6; round++) {
      assertThat(shared(() -> ask(requests).forEach(ServerMessages::expect))).isZero();
    }
  }

  long shared(Runnable action) {
    return pooler.growth(Stats.SHARED_READS, action);
  }

  @Override
  public void close() {
    tap.release();
    pooler.close();
    tap.close();
  }
}
