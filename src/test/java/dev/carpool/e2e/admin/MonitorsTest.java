package dev.carpool.e2e.admin;

import static dev.carpool.fixture.ClientMessages.query;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Wire;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * What pgbouncer_exporter, pg_exporter and Datadog's check ask of the console. All three use simple
 * queries on the database {@code pgbouncer}, and find columns by name.
 */
class MonitorsTest {
  private static EmbeddedCarpool pooler;
  private static Wire console;

  @BeforeAll
  static void start() {
    pooler =
        EmbeddedCarpool.start(
            "stats_users: postgres",
            "poolers: 2",
            "max_pool_size: 1",
            "max_client_connections: 1_000",
            "max_user_connections: 2_000");
    pooler.holder();
    pooler.holder();
    pooler.enqueue(pooler.client(), query("SELECT 1"));
    // The startup parameters of lib/pq and of psycopg.
    console =
        pooler
            .socket(pooler.front().asSuperuser().named("pgbouncer"))
            .login("extra_float_digits", "2", "datestyle", "ISO, MDY", "client_encoding", "utf-8");
  }

  @AfterAll
  static void stop() {
    pooler.close();
  }

  /** An exporter drops the whole scrape if two rows have the same labels. */
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      LISTS | list | items
      DATABASES | name host port database force_user pool_mode | pool_size min_pool_size \
        reserve_pool_size server_lifetime max_connections current_connections \
        max_client_connections current_client_connections paused disabled
      POOLS | database user pool_mode load_balance_hosts | cl_active cl_waiting \
        cl_active_cancel_req cl_waiting_cancel_req sv_active sv_active_cancel sv_being_canceled \
        sv_idle sv_used sv_tested sv_login maxwait maxwait_us
      stats_totals | database | query_count query_time bytes_received bytes_sent wait_time \
        xact_count xact_time client_parse_count server_parse_count bind_count \
        server_assignment_count
      STATS | database | total_xact_count total_query_count total_server_assignment_count \
        total_received total_sent total_xact_time total_query_time total_wait_time \
        total_client_parse_count total_server_parse_count total_bind_count avg_xact_count \
        avg_query_count avg_server_assignment_count avg_recv avg_sent avg_xact_time \
        avg_query_time avg_wait_time avg_client_parse_count avg_server_parse_count avg_bind_count
      CLIENTS | id database user state application_name | wait wait_us
      """)
  void rowsHaveDistinctLabelsAndNumbers(String report, String labels, String numbers) {
    List<Map<String, String>> rows = Site.show(console, report + ";");
    String[] names = labels.split(" +");
    assertThat(rows)
        .isNotEmpty()
        .allSatisfy(
            row -> {
              assertThat(row).containsKeys(names);
              Stream.of(numbers.split(" +"))
                  .forEach(name -> assertThat(row.get(name)).as(name).matches("\\d+"));
            });
    assertThat(rows).map(row -> Stream.of(names).map(row::get).toList()).doesNotHaveDuplicates();
  }

  @Test
  void theFirstVersionNumberIsThatOfTheColumns() {
    assertThat(Site.columns(console.sql("SHOW VERSION;"))).containsExactly("version");
    var number = Pattern.compile("\\d+\\.\\d+\\.\\d+").matcher(console.value("SHOW VERSION;"));
    assertThat(number.find()).isTrue();
    assertThat(getClass().getResource("pgbouncer-" + number.group() + "-columns.txt")).isNotNull();
  }

  @Test
  void limitsArePlainNumbersForTheWholeProcess() {
    assertThat(Site.columns(console.sql("SHOW CONFIG;"))).hasSize(4);
    assertThat(Site.columns(console.sql("SHOW LISTS;"))).hasSize(2);
    assertThat(
            Site.show(console, "CONFIG;").stream()
                .collect(Collectors.toMap(row -> row.get("key"), row -> row.get("value"))))
        .containsEntry("max_client_conn", "2000")
        .containsEntry("max_user_connections", "2000");
  }

  @Test
  void datadogCanParseEveryTime() {
    for (String report : List.of("CLIENTS", "SERVERS")) {
      assertThat(Site.show(console, report))
          .isNotEmpty()
          .flatMap(row -> List.of(row.get("connect_time"), row.get("request_time")))
          .allMatch(time -> time.matches("\\d{4}-\\d\\d-\\d\\d \\d\\d:\\d\\d:\\d\\d UTC"));
    }
  }
}
