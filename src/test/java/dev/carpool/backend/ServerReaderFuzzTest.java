package dev.carpool.backend;

import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.message;
import static org.assertj.core.api.Assertions.assertThat;

import ch.qos.logback.classic.Level;
import ch.qos.logback.classic.Logger;
import dev.carpool.config.HostPort;
import dev.carpool.fixture.Frames;
import dev.carpool.fixture.Fuzz;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.Sink;
import dev.carpool.session.Interner;
import dev.carpool.stats.ServerCloseReason;
import dev.carpool.transport.Loop;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.netty.buffer.Unpooled;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelPromise;
import io.netty.channel.embedded.EmbeddedChannel;
import io.netty.channel.socket.DuplexChannel;
import io.vertx.core.Future;
import java.io.ByteArrayOutputStream;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.slf4j.LoggerFactory;

/** What a server sends is passed on unchanged, or ends its connection, however the reads fall. */
public class ServerReaderFuzzTest {
  private static final int QUERIES = 4;
  private static final String TYPES = "TDDDddCNE";
  private static final byte[] READY = {'Z', 0, 0, 0, 5, 'I'};

  /** The bytes that were forwarded, as hex, and the replies still owed, or -1 once closed. */
  private record Outcome(String forwarded, int owed) {}

  @Test
  void validRepliesComeOutAsTheyWentIn() {
    for (int seed = 0; seed < 200; seed++) {
      Random random = new Random(seed);
      var sent = new ByteArrayOutputStream();
      var relayed = new ByteArrayOutputStream();
      for (int query = 0; query < QUERIES; query++) {
        for (int i = random.nextInt(10); i > 0; i--) {
          char type = TYPES.charAt(random.nextInt(TYPES.length()));
          int size = random.nextInt(random.nextInt(40) == 0 ? 400_000 : 20);
          byte[] message = Frames.message(random, type, size);
          sent.writeBytes(message);
          relayed.writeBytes(message);
        }
        // The connection keeps these two to itself.
        sent.writeBytes(join(message('S', "TimeZone", "UTC"), READY));
      }
      assertThat(read(Frames.reads(random, sent.toByteArray())))
          .withFailMessage("seed %d", seed)
          .isEqualTo(new Outcome(ByteBufUtil.hexDump(relayed.toByteArray()), 0));
    }
  }

  @Test
  void anyBytesGiveTheSameRepliesOrAClosedConnection(@TempDir Path directory) throws Exception {
    Fuzz.run(
        ServerReaderFuzzTest.class,
        directory,
        5_000,
        List.of(
            join(message('D', "a"), message('D', "b"), message('C', "SELECT 2"), READY),
            join(message('S', "a", "b"), message('E', "C42601", "Mtext", ""), READY),
            join(message('N', "Mnote", ""), message('E', "VFATAL", "C57P01", ""))));
  }

  /** Jazzer calls this first. Each stream that is refused would log a stack trace. */
  public static void fuzzerInitialize() {
    ((Logger) LoggerFactory.getLogger(ServerReader.class)).setLevel(Level.OFF);
  }

  public static void fuzzerTestOneInput(byte[] input) {
    Outcome whole = read(List.of(Unpooled.copiedBuffer(input)));
    Outcome split = read(Frames.reads(new Random(Arrays.hashCode(input)), input));
    if (whole.owed >= 0 && split.owed >= 0) {
      assertThat(split).isEqualTo(whole);
    } else {
      // A run of rows is looked through first, so one may get further before it closes.
      assertThat(
              whole.forwarded.startsWith(split.forwarded)
                  || split.forwarded.startsWith(whole.forwarded))
          .isTrue();
    }
  }

  /** Feeds a connection that has sent some queries. An exception that escapes fails the test. */
  private static Outcome read(List<ByteBuf> reads) {
    Socket socket = new Socket();
    var login =
        new LoginResult(socket, new HostPort("127.0.0.1", 1), Map.of(), new byte[8], true, false);
    var server =
        new ServerConnection(
            login, new Loop(socket.eventLoop(), () -> 0), new Interner<>(), socket);
    ByteBuf out = Unpooled.buffer();
    Sink sink = (in, start, end) -> out.writeBytes(in, start, end - start);
    for (int i = 0; i < QUERIES; i++) {
      server.replies.expect(ClientMessage.QUERY, type -> sink, null);
    }
    for (ByteBuf read : reads) {
      if (socket.isOpen()) {
        socket.writeInbound(read);
      } else {
        read.release();
      }
    }
    assertThat(socket.failed).as("told of a failure").isEqualTo(!server.isOpen());
    Outcome outcome =
        new Outcome(ByteBufUtil.hexDump(out), server.isOpen() ? server.replies.size() : -1);
    socket.finishAndReleaseAll();
    assertThat(reads).allMatch(read -> read.refCnt() == 0 || read.capacity() == 0);
    return outcome;
  }

  /** A channel that can be half closed, as a server's must, and that hears of its failure. */
  private static final class Socket extends EmbeddedChannel
      implements DuplexChannel, ServerConnection.Listener {
    boolean failed;

    @Override
    public Future<Void> cancel(LoginResult login) {
      return Future.succeededFuture();
    }

    @Override
    public void failed(ServerConnection server, PgError error, ServerCloseReason reason) {
      failed = true;
    }

    @Override
    public boolean isInputShutdown() {
      return false;
    }

    @Override
    public ChannelFuture shutdownInput() {
      return newSucceededFuture();
    }

    @Override
    public ChannelFuture shutdownInput(ChannelPromise promise) {
      return promise.setSuccess();
    }

    @Override
    public boolean isOutputShutdown() {
      return false;
    }

    @Override
    public ChannelFuture shutdownOutput() {
      return newSucceededFuture();
    }

    @Override
    public ChannelFuture shutdownOutput(ChannelPromise promise) {
      return promise.setSuccess();
    }

    @Override
    public boolean isShutdown() {
      return false;
    }

    @Override
    public ChannelFuture shutdown() {
      return newSucceededFuture();
    }

    @Override
    public ChannelFuture shutdown(ChannelPromise promise) {
      return promise.setSuccess();
    }
  }
}
