package dev.carpool.e2e.login;

import static dev.carpool.e2e.login.Logins.admitted;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.ClientMessages;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.Jdbc;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import java.sql.Connection;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** The limits on logins in progress. */
class LoginLimitsTest {
  private static Database direct;

  @BeforeAll
  static void start() {
    direct = Postgres.shared().createDatabase();
  }

  @AfterAll
  static void stop() {
    direct.close();
  }

  @Test
  void aSilentClientIsSentAwayAndALoggedInOneIsNot() throws Exception {
    try (var front = new Front(direct, "login_timeout: 2s");
        Connection loggedIn = front.db().open();
        var silent = new Wire(front.db());
        var stalled = new Wire(front.db())) {
      stalled.send(ClientMessages.packet(Wire.PROTOCOL_3_0, "user", "u", ""));
      assertThat(silent.drain().expect("57014").errorText()).contains("login_timeout");
      stalled.drain().expect("57014");
      assertThat(front.refusals("timeout")).isEqualTo(2);
      assertThat(Jdbc.query(loggedIn, "SELECT 1")).isEqualTo("1");
    }
  }

  @Test
  void aBurstLargerThanTheLimitGetsIn() {
    byte[] login =
        ClientMessages.join(
            ClientMessages.packet(
                Wire.PROTOCOL_3_0, "user", direct.user(), "database", direct.name(), ""),
            ClientMessages.message('p', direct.password()));
    try (var front = new Front(direct, "max_logins_in_progress: 2")) {
      List<Wire> clients =
          Stream.generate(() -> new Wire(front.db()).send(login)).limit(20).toList();
      clients.forEach(Wire::ready);
      clients.forEach(Wire::close);
    }
  }

  @Test
  void idleSocketsGiveWayAndThoseBeyondAllLimitsAreRefused() throws Exception {
    try (var front = new Front(direct, "max_logins_in_progress: 1", "max_client_connections: 1");
        var idle = new Wire(front.db());
        var next = new Wire(front.db());
        var surplus = new Wire(front.db())) {
      assertThat(surplus.drain().expect("53300").errorText()).contains("max_logins_in_progress");
      assertThat(next.login().value("SELECT 1")).isEqualTo("1");
      idle.drain().expect("53300");
      assertThat(front.refusals("limit")).isEqualTo(2);
      assertThat(front.metric("carpool_client_attempts_total")).isEqualTo(3);
    }
  }

  @Test
  void aClientThatLeavesFreesItsPlace() throws Exception {
    try (var front = new Front(direct, "max_logins_in_progress: 1")) {
      for (int i = 0; i < 50; i++) {
        new Wire(front.db())
            .send(ClientMessages.packet(Wire.PROTOCOL_3_0, "user", "u", ""))
            .close();
      }
      admitted(front.db());
    }
  }
}
