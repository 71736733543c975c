package dev.carpool.frontend;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.flush;
import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.ClientMessages.terminate;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.backend.ServerConnection;
import dev.carpool.fixture.ClientMessages;
import dev.carpool.frontend.PoolRig.Client;
import dev.carpool.pool.Waiter;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.stats.ServerCloseReason;
import dev.carpool.stats.Stats;
import io.netty.buffer.Unpooled;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelOutboundHandlerAdapter;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.util.Arrays;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Every event in every state. A change that the machine does not allow closes the client. */
class ClientConnectionTest {
  private static final byte[] READ = query("SELECT 1");
  private final PgError gone = PgError.fatal(SqlState.CONNECTION_FAILURE, "lost");

  /**
   * The state straight after each event. "fault" is CLOSED with an internal error. A dash is an
   * event that needs a real exchange, and has a test below, or a connection that the client does
   * not have.
   */
  private static final String TABLE =
      """
      event     READY    DISCARDING SHARING    QUEUED     LINKED SETTLING CLOSED
      write     LINKED   DISCARDING SHARING    QUEUED     LINKED SETTLING CLOSED
      read      SHARING  DISCARDING SHARING    QUEUED     LINKED SETTLING CLOSED
      sync      LINKED   READY      SHARING    QUEUED     LINKED SETTLING CLOSED
      flush     READY    DISCARDING SHARING    QUEUED     LINKED SETTLING CLOSED
      terminate CLOSED   CLOSED     SHARING    QUEUED     CLOSED SETTLING CLOSED
      garbage   CLOSED   CLOSED     SHARING    QUEUED     CLOSED SETTLING CLOSED
      hangUp    CLOSED   CLOSED     CLOSED     CLOSED     CLOSED CLOSED   CLOSED
      writable  READY    DISCARDING SHARING    QUEUED     LINKED SETTLING CLOSED
      cancel    READY    DISCARDING READY      DISCARDING LINKED SETTLING CLOSED
      drain     CLOSED   CLOSED     SHARING    QUEUED     LINKED SETTLING CLOSED
      answered  fault    fault      -          fault      fault  fault    CLOSED
      runAlone  fault    fault      LINKED     QUEUED     fault  fault    CLOSED
      timeout   fault    fault      READY      DISCARDING fault  fault    CLOSED
      refused   CLOSED   CLOSED     CLOSED     CLOSED     CLOSED CLOSED   CLOSED
      progress  READY    DISCARDING SHARING    QUEUED     LINKED SETTLING CLOSED
      settled   fault    fault      fault      fault      fault  -        CLOSED
      deaf      CLOSED   CLOSED     CLOSED     CLOSED     CLOSED CLOSED   CLOSED
      granted   fault    fault      LINKED     -          -      -        CLOSED
      lost      -        -          -          -          CLOSED CLOSED   -
      """;

  @AutoClose private final PoolRig rig = new PoolRig("max_pool_size: 1");

  static Stream<Arguments> table() {
    List<String[]> rows = TABLE.lines().map(line -> line.split(" +", -1)).toList();
    return Stream.of(ClientState.values())
        .flatMap(
            state ->
                rows.stream()
                    .skip(1)
                    .filter(row -> !row[state.ordinal() + 1].equals("-"))
                    .map(
                        row ->
                            Arguments.of(
                                ClientState.valueOf(rows.get(0)[state.ordinal() + 1]),
                                row[0],
                                row[state.ordinal() + 1])));
  }

  @ParameterizedTest
  @MethodSource("table")
  void followsTheTable(ClientState from, String event, String expected) {
    rig.warm(READ);
    Client client = rig.client();
    Supplier<Future<Void>> lastStep = inState(client, from);
    ClientState after =
        rig.await(
            () ->
                lastStep
                    .get()
                    .map(
                        now -> {
                          assertThat(client.connection().state()).isEqualTo(from);
                          fire(client, event);
                          return client.connection().state();
                        }));
    boolean fault = rig.received(client).errors().contains(SqlState.INTERNAL_ERROR);
    assertThat(fault && after == ClientState.CLOSED ? "fault" : after.name()).isEqualTo(expected);
  }

  @Test
  void readsThatArriveTogetherAreAnsweredFromABatch() {
    rig.warm(READ);
    List<Client> both = List.of(rig.client(), rig.client());
    eventually()
        .until(
            () -> {
              rig.run(() -> both.forEach(client -> client.send(READ)));
              both.forEach(client -> assertThat(rig.until(client, "Z").types()).isEqualTo("TDCZ"));
              return rig.on(() -> rig.group.stats.get(Stats.SHARED_READS)) >= 2;
            });
    assertThat(rig.on(both.get(0).connection()::state)).isEqualTo(ClientState.READY);
  }

  @Test
  void aQueuedClientIsLinkedWhenTheConnectionComesFree() {
    Client holder = holder();
    Client client = rig.client();
    rig.run(() -> client.send(query("SET work_mem = '9MB'")));
    assertThat(rig.on(client.connection()::state)).isEqualTo(ClientState.QUEUED);
    rig.ask(holder, query("COMMIT"));
    assertThat(rig.until(client, "Z").types()).isEqualTo("CZ");
    assertThat(rig.on(client.connection()::state)).isEqualTo(ClientState.READY);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aReadWhoseConnectionIsLostStartsAgainUnlessItWasCancelled(boolean cancelled) {
    rig.warm(READ);
    Client client = rig.client();
    rig.run(
        () -> {
          client.send(join(run("SELECT 1"), run("SELECT 1"), sync()));
          if (cancelled) {
            var unused = client.connection().onCancel();
          }
          client.connection().server().fail(gone, true, ServerCloseReason.LOST);
        });
    assertThat(rig.until(client, "Z").types()).isEqualTo(cancelled ? "EZ" : "12TDC12TDCZ");
  }

  @Test
  void aCancelThatOvertakesItsRequestFailsIt() {
    Client client = rig.client();
    rig.run(
        () -> {
          client.send(Arrays.copyOf(READ, 8));
          var unused = client.connection().onCancel();
        });
    rig.ask(client, Arrays.copyOfRange(READ, 8, READ.length)).expect(SqlState.QUERY_CANCELED);
  }

  @Test
  void aLoneReadIsSentInTheTurnInWhichItArrives() {
    rig.warm(READ);
    Client client = rig.client();
    ClientState atEndOfTurn =
        rig.await(
            () -> {
              client.send(READ);
              Promise<ClientState> state = Promise.promise();
              rig.group.loop.atEndOfTurn(() -> state.complete(client.connection().state()));
              return state.future();
            });
    assertThat(atEndOfTurn).isEqualTo(ClientState.LINKED);
  }

  @Test
  void anIdleClientRebuiltFromItsSessionAnswersAsBefore() {
    rig.database.execute("CREATE SEQUENCE s START 7");
    Client before = rig.client();
    for (String sql :
        List.of(
            "SET work_mem = '9MB'",
            "PREPARE p AS SELECT 'sql'",
            "LISTEN news",
            "SELECT nextval('s'), lastval()",
            "SELECT lastval()",
            "SELECT nextval('s')")) {
      rig.ask(before, query(sql)).expect();
    }
    rig.ask(before, parse("named", "SELECT 'named'"), parse("", "SELECT 'unnamed'"), sync())
        .expect();
    rig.ask(rig.client(), query("SELECT nextval('s'); DEALLOCATE ALL"));

    Client after = rig.client(before.connection().session, before.connection().cancelKey);
    assertThat(rig.ask(after, call(""), call("named"), sync()).column())
        .containsExactly("unnamed", "named");
    assertThat(rig.ask(after, query("SHOW work_mem; EXECUTE p; SELECT lastval()")).column())
        .containsExactly("9MB", "sql", "8");
    rig.database.execute("NOTIFY news");
    assertThat(rig.until(after, "A").types()).isEqualTo("A");
    rig.run(() -> after.send(query("SELECT pg_sleep(60)")));
    eventually()
        .until(
            () ->
                !rig.database
                    .query(
                        "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()")
                    .equals("0"));
    assertThat(rig.await(() -> rig.cancel(before.connection().cancelKey))).isTrue();
    rig.until(after, "Z").expect(SqlState.QUERY_CANCELED);
  }

  private Client holder() {
    Client holder = rig.client();
    rig.ask(holder, query("BEGIN; SELECT 1"));
    return holder;
  }

  /** Returns the last step into a state, which must be taken in the event's own turn. */
  private Supplier<Future<Void>> inState(Client client, ClientState state) {

    switch (state) {
      case DISCARDING -> {
        Client holder = holder();
        rig.run(
            () -> {
              client.send(run("LISTEN x"));
              var unused = client.connection().onCancel();
            });
        rig.ask(holder, query("COMMIT"));
      }
      case QUEUED -> holder();
      case LINKED -> rig.ask(client, query("BEGIN; SET work_mem = '9MB'"));
      case CLOSED -> rig.run(() -> client.send(terminate()));
      default -> {}
    }
    return () -> {
      Promise<Void> entered = Promise.promise();
      switch (state) {
        case SHARING -> client.send(READ);
        case QUEUED -> client.send(run("LISTEN x"));
        case SETTLING -> {
          client.send(query("SET work_mem = '9MB'"));
          // The reply leaves at the end of the turn in which the probe is sent.
          client
              .socket()
              .pipeline()
              .addFirst(
                  new ChannelOutboundHandlerAdapter() {
                    @Override
                    public void flush(ChannelHandlerContext context) {
                      context.pipeline().remove(this);
                      context.flush();
                      entered.complete();
                    }
                  });
          return entered.future();
        }
        default -> {}
      }
      return Future.succeededFuture();
    };
  }

  private void fire(Client client, String event) {
    ClientConnection connection = client.connection();
    Waiter<ServerConnection> stranger = new Borrower(connection);
    switch (event) {
      case "write" -> send(client, query("LISTEN x"));
      case "read" -> send(client, READ);
      case "sync" -> send(client, sync());
      case "flush" -> send(client, flush());
      case "terminate" -> send(client, terminate());
      case "garbage" -> send(client, ClientMessages.message('?'));
      case "hangUp" -> {
        var unused = client.socket().close();
        connection.onDisconnected();
      }
      case "writable" -> connection.onWritable();
      case "cancel" -> {
        var unused = connection.onCancel();
      }
      case "drain" -> rig.clients.drain();
      case "answered" -> connection.onAnswered();
      case "runAlone" -> connection.onRunAlone();
      case "timeout" -> connection.onWaitTimeout();
      case "refused" -> connection.onRefused(gone);
      case "progress" -> connection.onServerProgress();
      case "settled" -> connection.onSettled();
      case "deaf" -> connection.cannotListen(gone);
      case "granted" -> rig.group.pool().acquire(stranger);
      case "lost" -> connection.server().fail(gone, false, ServerCloseReason.LOST);
      default -> throw new AssertionError(event);
    }
    // The events above leave the request in its queue, where it must not be served as well.
    if (connection.state() != ClientState.CLOSED) {
      rig.group.pool().pause();
    }
  }

  private static void send(Client client, byte[] message) {
    client.connection().onReceived(Unpooled.wrappedBuffer(message));
  }

  /** Takes the free connection and gives it to the client, whether or not the client asked. */
  private record Borrower(ClientConnection client) implements Waiter<ServerConnection> {
    @Override
    public Object key() {
      return this;
    }

    @Override
    public ServerConnection preferred() {
      return null;
    }

    @Override
    public long since() {
      return 0;
    }

    @Override
    public void granted(ServerConnection server) {
      client.onGranted(server);
    }

    @Override
    public void timedOut() {}

    @Override
    public void refused(Throwable cause) {}
  }
}
