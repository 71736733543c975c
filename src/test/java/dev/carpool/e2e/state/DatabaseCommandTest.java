package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import dev.carpool.protocol.Messages;
import dev.carpool.stats.ServerCloseReason;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A statement that needs a database to itself goes by clients, not by pooled connections. */
class DatabaseCommandTest {
  private final Database visited = Postgres.shared().createDatabase();
  private final EmbeddedCarpool pooler =
      EmbeddedCarpool.start(
          visited,
          "poolers: 2",
          "databases: {alias: {name: " + visited.name() + ", min_pool_size: 2}}");
  private final Wire admin = pooler.socket(pooler.front().asSuperuser().named("postgres")).login();

  @AfterEach
  void dropAll() {
    pooler.close();
    visited.close();
    visited.named(visited.name() + "_new").close();
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "DROP DATABASE IF EXISTS #",
        "ALTER DATABASE \"#\" RENAME TO #_new",
        "ALTER DATABASE # SET TABLESPACE #_space",
        "CREATE DATABASE #_new WITH CONNECTION LIMIT -1 TEMPLATE = '#'"
      })
  void itSucceedsOnceTheClientsHaveLeft(String form) {
    String sql = form.replace("#", visited.name());
    if (form.contains("TABLESPACE")) {
      assumeTrue(visited.server().version() >= 15);
      admin.sql(
          "SET allow_in_place_tablespaces = on",
          "CREATE TABLESPACE " + visited.name() + "_space LOCATION ''");
    }
    for (String name : List.of("alias", "alias", visited.name(), visited.name())) {
      try (Wire visitor = pooler.socket(pooler.front().named(name)).login()) {
        visitor.sql("LISTEN c", "SELECT 1");
      }
    }
    admin.batch(run(sql));
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "DROP DATABASE #表",
        "DROP DATABASE U&\"#表\"",
        "CREATE DATABASE #_new TEMPLATE '#表'",
        "CREATE DATABASE #_new TEMPLATE E'#表'",
        "CREATE DATABASE #_new TEMPLATE $$#表$$"
      })
  void aNameWhoseSecondByteLooksLikeAsciiIsVacated(String form) {
    String name = visited.name() + "表";
    String utf8 = Messages.wire(name.getBytes(StandardCharsets.UTF_8));
    admin.sql("CREATE DATABASE " + utf8);
    try (Wire visitor = pooler.socket(pooler.front().asSuperuser().named(utf8)).login()) {
      visitor.sql("SELECT 1");
    }
    String sql = form.replace("#", visited.name());
    admin.sql(
        "SET client_encoding = SJIS", Messages.wire(sql.getBytes(Charset.forName("Shift_JIS"))));
  }

  @Test
  void theDefaultTemplateIsVacated() {
    try (Wire visitor = pooler.socket(pooler.front().named("template1")).login()) {
      visitor.sql("SELECT 1");
    }
    admin.sql("CREATE DATABASE " + visited.name() + "_new");
  }

  @Test
  void aClientMayCopyItsOwnDatabase() {
    Wire own = pooler.socket(pooler.front().asSuperuser().named("alias")).login();
    own.sql("CREATE DATABASE %s_new TEMPLATE %<s".formatted(visited.name()));
  }

  @Test
  void aClientWithNoServerConnectionKeepsTheDatabaseUntilItLeaves() {
    Wire idle = pooler.client();
    admin.fails("55006", "DROP DATABASE " + visited.name());
    idle.sql("SELECT 1");
    admin.send(query("DROP DATABASE " + visited.name()));
    eventually()
        .until(
            () -> visited.server().admin().query(activity("state = 'active' AND query ~ '^DROP'")),
            "1"::equals);
    idle.close();
    admin.ready();
  }

  @Test
  void forceEndsSuchAClient() {
    Wire idle = pooler.client();
    admin.sql("DROP DATABASE " + visited.name() + " WITH (FORCE)");
    idle.drain().expect("57P01");
  }

  @Test
  void clientsWhoseBackendsWereTerminatedDoNotCount() {
    pooler.client().sql("SELECT 1");
    admin.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '%s'"
            .formatted(visited.name()),
        "DROP DATABASE " + visited.name());
  }

  @Test
  void aClientWithNoRightClosesNothing() {
    try (Wire visitor = pooler.client()) {
      visitor.sql("SELECT 1");
    }
    Database strangers = pooler.front().as(visited.server().createRole(), Postgres.PASSWORD);
    Wire stranger = pooler.socket(strangers.named("postgres")).login();
    stranger.fails("42501", "DROP DATABASE " + visited.name());
    stranger.fails("42501", "CREATE DATABASE never TEMPLATE " + visited.name());
    stranger.fails(
        "42501", "SELECT pg_sleep(0.2); ALTER DATABASE " + visited.name() + " RENAME TO never");
    assertThat(pooler.count(ServerCloseReason.RETIRED.counter)).isZero();
  }

  private String activity(String condition) {
    return "SELECT count(*) FROM pg_stat_activity WHERE query ~ '%s$' AND %s"
        .formatted(visited.name(), condition);
  }
}
