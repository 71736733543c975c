package dev.carpool.protocol;

import static dev.carpool.fixture.ClientMessages.packet;

import dev.carpool.fixture.Fuzz;
import dev.carpool.protocol.StartupPacket.Startup;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Any startup packet is refused with a PgError, or means the same when written out again. */
public class StartupFuzzTest {
  @Test
  void fuzzedPacketsAreRefusedCleanlyOrSurviveARoundTrip(@TempDir Path directory) throws Exception {
    Fuzz.run(
        StartupFuzzTest.class,
        directory,
        50_000,
        List.of(
            packet(
                3 << 16, "user", "u", "options", "-c a=b\\ c --d-e=f -e", "DateStyle", "iso", ""),
            packet(3 << 16 | 2, "user", "u", "database", "d", "_pq_.x", "", "replication", "1", ""),
            packet(StartupPacket.CANCEL_CODE, 1, 2)));
  }

  public static void fuzzerTestOneInput(byte[] input) {
    Startup startup;
    Map<String, String> settings;
    try {
      if (!(StartupPacket.parse(body(input)) instanceof Startup parsed)) {
        return;
      }
      startup = parsed;
      settings = StartupSettings.of(startup, Map.of(), name -> false, List.of());
    } catch (PgError refused) {
      return;
    }
    ByteBuf copy = Unpooled.buffer();
    StartupPacket.write(copy, 0, startup.user(), startup.database(), settings);
    Startup again = (Startup) StartupPacket.parse(copy.skipBytes(4));
    if (!again.user().equals(startup.user())
        || !again.database().equals(startup.database())
        || again.replication() != null
        || !StartupSettings.of(again, Map.of(), name -> false, List.of()).equals(settings)) {
      throw new AssertionError(startup + " became " + again);
    }
  }

  /** All that follows the length word, so that a mutation need not keep the two in step. */
  private static ByteBuf body(byte[] input) {
    return Unpooled.wrappedBuffer(
        input, Math.min(4, input.length), StartupPacket.bodyLength(input.length));
  }
}
