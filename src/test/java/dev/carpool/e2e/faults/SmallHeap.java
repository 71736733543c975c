package dev.carpool.e2e.faults;

import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.CarpoolProcess;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.Http;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.extension.AfterAllCallback;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/**
 * The jar with a heap of 64 MB, in front of a fresh database, for all tests of a class. After each
 * test, its clients leave and all that they were charged must be given back.
 */
final class SmallHeap implements BeforeAllCallback, AfterEachCallback, AfterAllCallback {
  private final int directMegabytes;
  private final int poolSize;
  private final List<Wire> clients = new ArrayList<>();
  private Database direct;
  private CarpoolProcess pooler;

  SmallHeap(int directMegabytes, int poolSize) {
    this.directMegabytes = directMegabytes;
    this.poolSize = poolSize;
  }

  @Override
  public void beforeAll(ExtensionContext context) {
    direct = Postgres.shared().createDatabase();
    pooler =
        CarpoolProcess.start(
            Map.of(
                "JAVA_TOOL_OPTIONS",
                "-Xmx64m -XX:MaxDirectMemorySize=%dm -XX:+UseSerialGC -XX:+ExitOnOutOfMemoryError"
                    .formatted(directMegabytes)),
            List.of("--backend", direct.address(), "--poolers=1", "--max-pool-size=" + poolSize));
  }

  @Override
  public void afterEach(ExtensionContext context) {
    clients.forEach(Wire::close);
    clients.clear();
    eventually()
        .until(() -> held("kind=\"state\"") + held("kind=\"buffer\"") == held("holding=\"pools\""));
    assertThat(pooler.log()).doesNotContain("java.lang.OutOfMemoryError", "OutOfDirectMemoryError");
  }

  @Override
  public void afterAll(ExtensionContext context) {
    pooler.close();
    direct.close();
  }

  Database direct() {
    return direct;
  }

  Database front() {
    return direct.via(pooler.port());
  }

  /** A connection that has sent nothing. */
  Wire socket() {
    Wire client = new Wire(front());
    clients.add(client);
    return client;
  }

  Wire client() {
    return socket().login();
  }

  /** The bytes that are charged under a label. */
  double held(String label) {
    return Http.get(pooler.httpPort(), "/metrics").sum("carpool_memory_bytes", label);
  }
}
