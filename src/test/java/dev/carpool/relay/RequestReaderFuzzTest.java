package dev.carpool.relay;

import static dev.carpool.fixture.ClientMessages.join;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.ClientMessages;
import dev.carpool.fixture.Frames;
import dev.carpool.fixture.Fuzz;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.PgError;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.netty.buffer.Unpooled;
import java.io.ByteArrayOutputStream;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What a client sends is passed on unchanged, or refused, wherever the reads divide it. */
public class RequestReaderFuzzTest {
  private static final String TYPES = "QPBFdddDECHSXcf";
  private static final String MAY_BE_LARGE = "QPBFd";

  /** The bytes that were forwarded, as hex, and the refusal if there was one. */
  private record Outcome(String forwarded, String refusal) {}

  @Test
  void validMessagesComeOutAsTheyWentInButForThoseDropped() {
    for (int seed = 0; seed < 200; seed++) {
      Random random = new Random(seed);
      var sent = new ByteArrayOutputStream();
      var kept = new ByteArrayOutputStream();
      for (int i = 0; i < 20; i++) {
        char type = TYPES.charAt(random.nextInt(TYPES.length()));
        boolean large = MAY_BE_LARGE.indexOf(type) >= 0 && random.nextInt(20) == 0;
        byte[] message = Frames.message(random, type, random.nextInt(large ? 150_000 : 20));
        sent.writeBytes(message);
        if (type != ClientMessage.FUNCTION_CALL) {
          kept.writeBytes(message);
        }
      }
      assertThat(read(Frames.reads(random, sent.toByteArray()), true))
          .withFailMessage("seed %d", seed)
          .isEqualTo(new Outcome(ByteBufUtil.hexDump(kept.toByteArray()), ""));
    }
  }

  @Test
  void anyBytesArePassedOnUnchangedOrRefused(@TempDir Path directory) throws Exception {
    Fuzz.run(
        RequestReaderFuzzTest.class,
        directory,
        20_000,
        List.of(
            join(ClientMessages.run("SELECT $1", "a"), ClientMessages.sync()),
            join(
                ClientMessages.copyData("a"),
                ClientMessages.copyData("b"),
                ClientMessages.copyDone())));
  }

  public static void fuzzerTestOneInput(byte[] input) {
    Outcome whole = read(List.of(Unpooled.copiedBuffer(input)), false);
    Outcome split = read(Frames.reads(new Random(Arrays.hashCode(input)), input), false);
    assertThat(ByteBufUtil.hexDump(input)).startsWith(whole.forwarded).startsWith(split.forwarded);
    // A run of CopyData is looked through before any of it is passed on, so a bad length in the
    // run may be refused earlier or later.
    assertThat(split.refusal.isEmpty()).isEqualTo(whole.refusal.isEmpty());
    if (whole.refusal.isEmpty()) {
      assertThat(split).isEqualTo(whole);
    }
  }

  private static Outcome read(List<ByteBuf> reads, boolean dropFunctionCalls) {
    RequestReader reader = new RequestReader();
    ByteBuf out = Unpooled.buffer();
    String refusal = "";
    for (ByteBuf read : reads) {
      reader.inbox.add(read);
      try {
        while (refusal.isEmpty() && reader.next()) {
          if (dropFunctionCalls && reader.type() == ClientMessage.FUNCTION_CALL) {
            reader.drop();
          } else {
            reader.forward((in, start, end) -> out.writeBytes(in, start, end - start));
          }
        }
      } catch (PgError refused) {
        assertThat(refused.isFatal()).isTrue();
        refusal = refused.message();
      }
      reader.inbox.tidy();
    }
    reader.inbox.clear();
    return new Outcome(ByteBufUtil.hexDump(out), refusal);
  }
}
