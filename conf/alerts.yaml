# Prometheus alert rules for Carpool. Add this file to rule_files.
groups:
  - name: carpool
    rules:
      - alert: CarpoolDown
        expr: up == 0 and on (job, instance) last_over_time(carpool_build_info[1h])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
      - alert: CarpoolPoolerStuck
        expr: carpool_incidents{verdict="stuck"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A pooler of {{ $labels.instance }} does not answer, and its clients are not served."
      - alert: CarpoolHostDown
        expr: carpool_host_up == 0 unless carpool_host_primary == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "PostgreSQL at {{ $labels.host }} takes no connections. SHOW HOSTS has the error."
      - alert: CarpoolStandbyUnusable
        expr: carpool_host_usable == 0 and carpool_host_primary == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The standby at {{ $labels.host }} is down, too far behind, or on an old timeline. See SHOW HOSTS."
      - alert: CarpoolPrimaryChanged
        expr: carpool_host_primary == 1 and carpool_host_primary offset 10m == 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.host }} has been promoted."
      - alert: CarpoolBackendUnreachable
        # Fires if a pool fails to open any connection, if logins are refused while a host is down, or
        # if clients arrive while every host is down. The last catches clients that give up before
        # they are refused.
        expr: |
          increase(carpool_errors_total{reason="server_connect"}[2m]) > 0
            and ignoring (reason) increase(carpool_servers_opened_total[2m]) == 0
          or max by (job, instance) (
            (increase(carpool_logins_refused_total{reason="unavailable"}[2m]) > 0
              or increase(carpool_logins_refused_total{reason="timeout"}[2m]) > 0)
              and on (job, instance) carpool_host_up == 0
            or increase(carpool_client_attempts_total[2m]) > 0
              and on (job, instance) max by (job, instance) (carpool_host_up) == 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can open no server connection for {{ or $labels.database `logins` }}. The log has the reason."
      - alert: CarpoolWaitTimeouts
        expr: increase(carpool_errors_total{reason="wait_timeout"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Requests for {{ $labels.database }} failed after query_wait_timeout. See SHOW WAITS."
      - alert: CarpoolClientsWaiting
        expr: carpool_longest_wait_seconds > 1 and carpool_pools_paused == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Clients of {{ $labels.database }} wait over a second for a connection. See SHOW WAITS and SHOW ADVICE."
      - alert: CarpoolAtConnectionLimit
        expr: carpool_incidents{verdict="at_limit"} > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Clients of {{ $labels.instance }} wait at a limit that pools share. SHOW ADVICE names it, and who fills it."
      - alert: CarpoolLoginsRefusedAtLimit
        expr: increase(carpool_logins_refused_total{reason="limit"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses logins at a limit. The log names it."
      - alert: CarpoolPoolHeldIdle
        expr: sum without (state) (carpool_client_connections{state=~"pinned|idle_in_transaction"}) > 0.8 * carpool_server_connections_limit
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Idle clients hold most of the pool of {{ $labels.database }}. See SHOW WAITS."
      - alert: CarpoolPaused
        expr: carpool_pools_paused > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.database }} is paused. RESUME ends that."
      - alert: CarpoolReloadFailed
        expr: carpool_config_last_reload_successful == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its configuration and runs on the old one. The log has the reason."
      - alert: CarpoolNeedsRestart
        expr: carpool_config_keys_needing_restart > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has changed settings that need a restart."
      - alert: CarpoolEventLoopLag
        expr: rate(carpool_event_loop_lag_seconds_sum[5m]) / rate(carpool_event_loop_lag_seconds_count[5m]) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Pooler {{ $labels.pooler }} of {{ $labels.instance }} is short of CPU. Add poolers or replicas."
      - alert: CarpoolFileDescriptorsLow
        expr: process_files_open_files / process_files_max_files > 0.8 and on (job, instance) carpool_build_info
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near its limit of open files."
