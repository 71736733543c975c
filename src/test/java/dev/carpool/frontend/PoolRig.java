package dev.carpool.frontend;

import static dev.carpool.fixture.Eventually.eventually;

import dev.carpool.auth.Credential;
import dev.carpool.config.Config;
import dev.carpool.config.HostPort;
import dev.carpool.connect.ServerLogin;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Message;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.ServerMessages;
import dev.carpool.login.Login;
import dev.carpool.notify.NotifyDirectory;
import dev.carpool.routing.PoolGroup;
import dev.carpool.routing.Poolers;
import dev.carpool.session.Session;
import dev.carpool.stats.ClientCloseReason;
import dev.carpool.topology.Backends;
import dev.carpool.topology.DatabaseSite;
import dev.carpool.transport.Loop;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.embedded.EmbeddedChannel;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import io.vertx.core.Vertx;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Supplier;

/**
 * One pool on a real event loop, in front of real PostgreSQL, whose clients are embedded channels.
 * What a test does inside one {@link #on} happens within one turn of the loop.
 */
public final class PoolRig implements AutoCloseable {
  public final Database database = Postgres.shared().createDatabase();
  public final PoolClients clients;
  public final PoolGroup group;

  private final Vertx vertx = Vertx.vertx();
  private final Context context = vertx.getOrCreateContext();
  private final CancelKeys keys = new CancelKeys(0, 1);
  private final Login login =
      new Login(
          database.user(),
          database.name(),
          Map.of(),
          null,
          0,
          Credential.password(database.password()),
          true,
          new InetSocketAddress(InetAddress.getLoopbackAddress(), 1),
          false,
          "main");
  private final List<EmbeddedChannel> sockets = new ArrayList<>();
  private long ids;

  /** A client's connection, and the other end of its socket. */
  public record Client(ClientConnection connection, EmbeddedChannel socket) {
    /** Call it on the loop. */
    public void send(byte[]... messages) {
      socket.pipeline().fireChannelRead(Unpooled.wrappedBuffer(messages));
    }
  }

  /** A pooler with no bus, whose clients can reach no others. */
  public record Alone(NotifyDirectory directory, int pooler) implements Poolers {
    public Alone() {
      this(new NotifyDirectory(), 0);
    }

    @Override
    public Future<?> catchUp(int other, DatabaseSite site) {
      return Future.succeededFuture();
    }

    @Override
    public Future<List<Poolers.Client>> find(HostPort server, Set<Integer> processIds) {
      return Future.succeededFuture(List.of());
    }

    @Override
    public Future<?> signal(Signal signal) {
      return Future.succeededFuture();
    }

    @Override
    public Future<?> vacate(DatabaseSite site, int asker) {
      return Future.succeededFuture();
    }
  }

  public PoolRig(String... settings) {
    Config config = EmbeddedCarpool.config(database, settings);
    Loop loop = Loop.of(context);
    clients =
        on(
            () ->
                new PoolClients(
                    end ->
                        new PoolGroup(
                            config,
                            database.name(),
                            database.user(),
                            loop,
                            new ServerLogin(context),
                            new Backends(),
                            new Alone(),
                            end),
                    keys,
                    () -> {}));
    group = clients.group;
    run(() -> vertx.setPeriodic(50, timer -> clients.tick(loop.now())));
  }

  public <T> T on(Supplier<T> action) {
    return await(() -> Future.succeededFuture(action.get()));
  }

  public void run(Runnable action) {
    on(
        () -> {
          action.run();
          return null;
        });
  }

  public <T> T await(Supplier<Future<T>> action) {
    Promise<T> result = Promise.promise();
    context.runOnContext(
        turn -> Future.succeededFuture().compose(start -> action.get()).onComplete(result));
    return result.future().await();
  }

  public Session session(String... startupParameters) {
    Map<String, String> parameters = new LinkedHashMap<>();
    for (int i = 0; i < startupParameters.length; i += 2) {
      parameters.put(startupParameters[i], startupParameters[i + 1]);
    }
    Session session = await(() -> group.admit(login.credential(), true, parameters));
    session.admitted(++ids, group.config().poolMode());
    return session;
  }

  public Client client() {
    return client(session(), on(() -> keys.newKey(0)));
  }

  Client client(Session session, byte[] cancelKey) {
    return on(
        () -> {
          var socket = new EmbeddedChannel();
          sockets.add(socket);
          return new Client(clients.serve(login, session, cancelKey, socket), socket);
        });
  }

  Future<Boolean> cancel(byte[] key) {
    return keys.cancel(key);
  }

  /** Sends messages, and returns the replies once the client has nothing more under way. */
  public ServerMessages ask(Client client, byte[]... messages) {
    run(() -> client.send(messages));
    return until(client, "Z");
  }

  /** Returns what the client is sent, up to the write that has a message of this type. */
  public ServerMessages until(Client client, String type) {
    var all = new ServerMessages(new ArrayList<>());
    eventually()
        .until(
            () -> {
              all.messages().addAll(received(client).messages());
              return all.types().contains(type)
                  && on(client.connection::state) != ClientState.SETTLING;
            });
    return all;
  }

  /** Returns what the client has been sent since the last call. */
  public ServerMessages received(Client client) {
    return on(
        () -> {
          ByteBuf bytes = Unpooled.buffer();
          for (ByteBuf next; (next = client.socket.readOutbound()) != null; next.release()) {
            bytes.writeBytes(next);
          }
          var messages = new ArrayList<Message>();
          while (bytes.isReadable()) {
            char type = (char) bytes.readByte();
            messages.add(
                new Message(
                    type,
                    bytes
                        .readCharSequence(bytes.readInt() - 4, StandardCharsets.ISO_8859_1)
                        .toString()));
          }
          return new ServerMessages(messages);
        });
  }

  /** Runs a read alone until it has earned a place in shared batches. */
  public void warm(byte[] read) {
    Client client = client();
    eventually()
        .until(
            () -> {
              ClientState routed =
                  on(
                      () -> {
                        client.send(read);
                        return client.connection.state();
                      });
              until(client, "Z");
              return routed == ClientState.SHARING;
            });
  }

  @Override
  public void close() {

    run(
        () -> {
          group.pool().pause();
          clients.kill(ClientCloseReason.SHUTDOWN, ClientConnection.shuttingDown());
          sockets.forEach(EmbeddedChannel::finishAndReleaseAll);
        });
    eventually().until(() -> on(() -> group.pool().entries().isEmpty()));
    vertx.close().await();
    database.close();
  }
}
