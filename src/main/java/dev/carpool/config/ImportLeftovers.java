package dev.carpool.config;

import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** Judges the keys of [pgbouncer] that no setting of Carpool's takes the place of. */
final class ImportLeftovers {
  /** What happens instead, and the keys that it holds for. */
  private static final Map<String, String> NOTES =
      Map.of(
          "logs go to standard output, by log_level",
          "logfile syslog syslog_facility syslog_ident verbose log_connections log_disconnections log_pooler_errors log_stats stats_period",
          "the service manager runs the process",
          "user pidfile job_name service_name conffile",
          "Carpool tunes its own sockets",
          "listen_backlog pkt_buf sbuf_loopcnt tcp_defer_accept tcp_socket_buffer tcp_keepalive tcp_keepcnt tcp_keepidle tcp_keepintvl tcp_user_timeout",
          "Carpool checks, chooses and replaces connections itself",
          "server_check_delay server_check_query server_fast_close server_login_retry server_round_robin autodb_idle_timeout dns_max_ttl dns_nxdomain_ttl dns_zone_check_period",
          "Carpool has no such setting",
          "cancel_wait_timeout suspend_timeout query_wait_notify scram_iterations max_packet_size",
          "raise poolers to use more cores, and add up the processes' limits",
          "so_reuseport",
          "a client keeps its state from one transaction to the next",
          "server_reset_query_always");

  private static final String CLEANS =
      "(?i)(discard|reset|deallocate|close|unlisten)\\s[^;]*|select\\s+(\\d+|pg_advisory_unlock_all\\(\\))"
          + "|set\\s+session\\s+authorization\\s+default|rollback|abort";

  private ImportLeftovers() {}

  static void judge(IniKeys main, ImportReport report) {
    new TreeMap<>(NOTES)
        .forEach(
            (instead, keys) -> {
              for (String key : keys.split(" ", -1)) {
                main.take(key).ifPresent(entry -> report.note(entry, "is left out: " + instead));
              }
            });
    main.ignore(List.of("peer_id"));
    main.take("disable_pqexec")
        .filter(entry -> entry.number() != 0)
        .ifPresent(entry -> report.problem(entry, "has no equivalent: simple queries would run"));
    main.take("resolv_conf")
        .ifPresent(entry -> report.problem(entry, "has no equivalent: the system resolves names"));
    main.take("server_reset_query")
        .filter(
            entry ->
                !ConnectQuery.statements(entry.value()).stream()
                    .allMatch(sql -> sql.matches(CLEANS)))
        .ifPresent(
            entry -> report.problem(entry, "does more than clean up, and Carpool does not run it"));
  }
}
