package dev.carpool.protocol;

import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.message;

import dev.carpool.fixture.ClientMessages;
import dev.carpool.fixture.Fuzz;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.netty.buffer.Unpooled;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Any bytes give the same messages, or the same refusal, wherever the reads divide them. */
public class FrameFuzzTest {
  @Test
  void fuzzedStreamsFrameAlikeAtAnySplit(@TempDir Path directory) throws Exception {
    Fuzz.run(
        FrameFuzzTest.class,
        directory,
        20_000,
        List.of(
            join(ClientMessages.run("SELECT $1", "a"), ClientMessages.sync()),
            join(message('E', "C42601", "Mtext", ""), ClientMessages.copyData("row"))));
  }

  public static void fuzzerTestOneInput(byte[] input) {
    List<String> whole = frames(input, Math.max(1, input.length));
    for (int step : new int[] {1, 7}) {
      if (!frames(input, step).equals(whole)) {
        throw new AssertionError("reads of " + step + " bytes give other messages");
      }
    }
  }

  private static List<String> frames(byte[] input, int step) {
    List<String> frames = new ArrayList<>();
    Inbox inbox = new Inbox();
    try {
      for (int at = 0; at < input.length; at += step) {
        byte[] read = Arrays.copyOfRange(input, at, Math.min(input.length, at + step));
        inbox.add(Unpooled.wrappedBuffer(read));
        while (inbox.available() >= Messages.HEADER) {
          ByteBuf in = inbox.buffer();
          int start = inbox.start();
          int length = Inbox.frameLength(in, start);
          if (length > inbox.available()) {
            break;
          }
          frames.add(ByteBufUtil.hexDump(in, start, length));
          frames.add(PgError.read(in, start + Messages.HEADER, start + length).message());
          inbox.consume(length);
        }
        inbox.tidy();
      }
    } catch (PgError refused) {
      frames.add(refused.message());
    } finally {
      inbox.clear();
    }
    return frames;
  }
}
