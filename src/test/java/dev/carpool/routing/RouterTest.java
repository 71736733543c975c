package dev.carpool.routing;

import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static org.assertj.core.api.Assertions.assertThat;

import com.sun.management.ThreadMXBean;
import dev.carpool.frontend.PoolRig;
import dev.carpool.protocol.Inbox;
import dev.carpool.protocol.Messages;
import dev.carpool.routing.Router.Route;
import dev.carpool.session.RequestPreview;
import dev.carpool.session.Session;
import dev.carpool.sharing.NotShared;
import dev.carpool.sharing.SharedRead;
import dev.carpool.sql.Analysis;
import io.netty.buffer.Unpooled;
import java.lang.management.ManagementFactory;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** Which way the request that opens a transaction goes, and the reason that is counted. */
class RouterTest {
  private static final byte[] READ = query("SELECT 1");

  @AutoClose private final PoolRig rig = new PoolRig();

  @Test
  void aReadSharesOnceTheCatalogAndItsHistoryVouchForIt() {
    byte[] read = query("SELECT count(*) FROM pg_am");
    Session session = rig.session();
    assertDedicated(rig, session, read, NotShared.CATALOG);
    rig.ask(rig.client(), read);
    assertDedicated(rig, session, read, NotShared.NO_STANDING);
    rig.warm(read);
    assertThat(rig.on(chooser(rig, session, read))).isEqualTo(Route.SHARED);
  }

  @Test
  void onlyOnePlainReadShares() {
    rig.warm(READ);
    Session session = rig.session();
    Map.of(
            "BEGIN",
            NotShared.TRANSACTION,
            "SELECT 1; SELECT 1",
            NotShared.MULTIPLE_STATEMENTS,
            "VACUUM",
            NotShared.UTILITY,
            "DELETE FROM t",
            NotShared.WRITE,
            "SELECT * FROM t FOR UPDATE",
            NotShared.LOCKS,
            "SELECT pg_sleep(0)",
            NotShared.FUNCTION)
        .forEach((sql, reason) -> assertDedicated(rig, session, query(sql), reason));
    assertDedicated(rig, session, run("SELECT 1"), NotShared.PROTOCOL);
    assertDedicated(
        rig, rig.session("default_transaction_isolation", "serializable"), READ, NotShared.SESSION);
  }

  @Test
  void aSlowRunAloneEndsSharingAndNoOtherOutcomeDoes() {
    rig.warm(READ);
    Session session = rig.session();
    Analysis read =
        rig.on(
            () ->
                rig.group.statementCache.analyze(
                    Messages.bytes("SELECT 1"), 0, 8, session.parseContext()));
    for (RequestOutcome outcome :
        List.of(RequestOutcome.SHARED, RequestOutcome.RELAYED, RequestOutcome.FAILED)) {
      rig.run(() -> rig.group.router.requestFinished(read, 1_000_000_000, 10, outcome));
      assertThat(rig.on(chooser(rig, session, READ))).isEqualTo(Route.SHARED);
    }
    rig.run(() -> rig.group.router.requestFinished(read, 1_000_000_000, 10, RequestOutcome.ALONE));
    assertDedicated(rig, session, READ, NotShared.NO_STANDING);
  }

  @Test
  void settingsCanTurnSharingOff() {
    try (var off = new PoolRig("max_streams_per_connection: 1");
        var sessions = new PoolRig("pool_mode: session")) {
      assertDedicated(off, off.session(), READ, NotShared.DISABLED);
      assertThat(sessions.on(chooser(sessions, sessions.session(), READ)))
          .isEqualTo(Route.DEDICATED);
    }
  }

  @Test
  void routingAllocatesNothing() {
    byte[] extended = join(run("SELECT 1"), sync());
    rig.warm(extended);
    var threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    for (byte[] request : List.of(READ, extended, query("BEGIN"))) {
      Supplier<Route> choose = chooser(rig, rig.session(), request);
      long bytes =
          rig.on(
              () -> {
                long before = 0;
                for (int i = -100; i < 10_000; i++) {
                  before = i == 0 ? threads.getCurrentThreadAllocatedBytes() : before;
                  var unused = choose.get();
                }
                return threads.getCurrentThreadAllocatedBytes() - before;
              });
      assertThat(bytes).isLessThan(10_000);
    }
  }

  private static void assertDedicated(
      PoolRig rig, Session session, byte[] request, NotShared reason) {
    long before = rig.on(() -> rig.group.stats.get(reason.counter));
    assertThat(rig.on(chooser(rig, session, request))).isEqualTo(Route.DEDICATED);
    assertThat(rig.on(() -> rig.group.stats.get(reason.counter)))
        .as("%s", reason)
        .isEqualTo(before + 1);
  }

  private static Supplier<Route> chooser(PoolRig rig, Session session, byte[] request) {
    Inbox inbox = new Inbox();
    inbox.add(Unpooled.wrappedBuffer(request));
    var preview = new RequestPreview(inbox, session, rig.group.statementCache);
    var read = new SharedRead(null, preview, null);
    return () -> rig.group.router.choose(session, preview, read);
  }
}
