# For `promtool test rules`. Each instance but "well" shows one symptom, and must fire exactly its alerts.
rule_files: [../../../../../../../conf/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{instance="well"}', values: 1x40}
      - {series: 'carpool_build_info{instance="well"}', values: 1x40}
      - {series: 'carpool_errors_total{instance="well", reason="server_connect"}', values: 0+1x40}
      - {series: 'carpool_errors_total{instance="well", reason="wait_timeout"}', values: 3x40}
      - {series: 'carpool_servers_opened_total{instance="well"}', values: 0+1x40}
      - {series: 'carpool_longest_wait_seconds{instance="well"}', values: 0.5x40}
      - {series: 'carpool_pools_paused{instance="well"}', values: 0x40}
      - {series: 'carpool_client_connections{instance="well", state="active"}', values: 10x40}
      - {series: 'carpool_client_connections{instance="well", state="pinned"}', values: 1x40}
      - {series: 'carpool_server_connections_limit{instance="well"}', values: 10x40}
      - {series: 'carpool_config_last_reload_successful{instance="well"}', values: 1x40}
      - {series: 'carpool_config_keys_needing_restart{instance="well"}', values: 0x40}
      - {series: 'carpool_event_loop_lag_seconds_sum{instance="well"}', values: 0+0.1x40}
      - {series: 'carpool_event_loop_lag_seconds_count{instance="well"}', values: 0+60x40}
      - {series: 'process_files_open_files{instance="well"}', values: 100x40}
      - {series: 'process_files_max_files{instance="well"}', values: 1000x40}
      - {series: 'carpool_host_up{instance="well"}', values: 1x40}
      - {series: 'carpool_host_usable{instance="well"}', values: 1x40}
      - {series: 'carpool_host_primary{instance="well"}', values: 1x40}
      - {series: 'carpool_incidents{instance="well", verdict="at_limit"}', values: 0x40}
      - {series: 'carpool_logins_refused_total{instance="well", reason="password"}', values: 0+1x40}

      # Another program's troubles are not Carpool's.
      - {series: 'up{instance="stranger"}', values: 0x40}
      - {series: 'process_files_open_files{instance="stranger"}', values: 900x40}
      - {series: 'process_files_max_files{instance="stranger"}', values: 1000x40}

      - {series: 'up{instance="down"}', values: 1x10 0x30}
      - {series: 'carpool_build_info{instance="down"}', values: 1x10 stale}
      - {series: 'carpool_errors_total{instance="unreachable", reason="server_connect"}', values: 0+5x40}
      - {series: 'carpool_servers_opened_total{instance="unreachable"}', values: 7x40}
      - {series: 'carpool_errors_total{instance="timeouts", reason="wait_timeout"}', values: 0+1x40}
      - {series: 'carpool_longest_wait_seconds{instance="waiting"}', values: 3x40}
      - {series: 'carpool_pools_paused{instance="waiting"}', values: 0x40}
      - {series: 'carpool_client_connections{instance="held", state="pinned"}', values: 4x40}
      - {series: 'carpool_client_connections{instance="held", state="idle_in_transaction"}', values: 5x40}
      - {series: 'carpool_server_connections_limit{instance="held"}', values: 10x40}
      - {series: 'carpool_longest_wait_seconds{instance="paused"}', values: 3x40}
      - {series: 'carpool_pools_paused{instance="paused"}', values: 1x40}
      - {series: 'carpool_config_last_reload_successful{instance="refused"}', values: 0x40}
      - {series: 'carpool_config_keys_needing_restart{instance="stale"}', values: 1x40}
      - {series: 'carpool_event_loop_lag_seconds_sum{instance="lagging"}', values: 0+6x40}
      - {series: 'carpool_event_loop_lag_seconds_count{instance="lagging"}', values: 0+60x40}
      - {series: 'carpool_build_info{instance="files"}', values: 1x40}
      - {series: 'process_files_open_files{instance="files"}', values: 900x40}
      - {series: 'process_files_max_files{instance="files"}', values: 1000x40}
      - {series: 'carpool_host_up{instance="dead-host"}', values: 0x40}
      - {series: 'carpool_host_usable{instance="dead-host"}', values: 0x40}
      - {series: 'carpool_host_primary{instance="dead-host"}', values: 1x40}
      - {series: 'carpool_host_up{instance="never-seen"}', values: 0x40}
      - {series: 'carpool_host_usable{instance="never-seen"}', values: 0x40}
      - {series: 'carpool_host_up{instance="dead-standby"}', values: 0x40}
      - {series: 'carpool_host_usable{instance="dead-standby"}', values: 0x40}
      - {series: 'carpool_host_primary{instance="dead-standby"}', values: 0x40}
      - {series: 'carpool_host_up{instance="behind"}', values: 1x40}
      - {series: 'carpool_host_usable{instance="behind"}', values: 0x40}
      - {series: 'carpool_host_primary{instance="behind"}', values: 0x40}
      - {series: 'carpool_host_up{instance="promoted"}', values: 1x40}
      - {series: 'carpool_host_usable{instance="promoted"}', values: 1x40}
      - {series: 'carpool_host_primary{instance="promoted"}', values: 0x30 1x10}
      - {series: 'carpool_incidents{instance="stuck", verdict="stuck"}', values: 1x40}
      - {series: 'carpool_incidents{instance="capped", verdict="at_limit"}', values: 1x40}
      - {series: 'carpool_logins_refused_total{instance="crowded", reason="limit"}', values: 0+1x40}

      # Only logins arrive. Those that a pause or a shutdown refuses say nothing about the backend.
      - {series: 'carpool_logins_refused_total{instance="well", reason="unavailable"}', values: 0+1x40}
      - {series: 'carpool_client_attempts_total{instance="well"}', values: 0+9x40}
      - {series: 'carpool_client_attempts_total{instance="clients-give-up"}', values: 0+1x40}
      - {series: 'carpool_host_up{instance="clients-give-up"}', values: 0x40}
      - {series: 'carpool_logins_refused_total{instance="logins-time-out", reason="timeout"}', values: 0+1x40}
      - {series: 'carpool_host_up{instance="logins-time-out", host="a"}', values: 0x40}
      - {series: 'carpool_host_up{instance="logins-time-out", host="b"}', values: 1x40}
      - {series: 'carpool_logins_refused_total{instance="logins-refused", reason="unavailable"}', values: 0+1x40}
      - {series: 'carpool_host_up{instance="logins-refused"}', values: 0x40}
    promql_expr_test:
      - expr: sum by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="CarpoolBackendUnreachable", instance="clients-give-up"}', value: 1}
          - {labels: '{alertname="CarpoolHostDown", instance="clients-give-up"}', value: 1}
          - {labels: '{alertname="CarpoolBackendUnreachable", instance="logins-time-out"}', value: 1}
          - {labels: '{alertname="CarpoolHostDown", instance="logins-time-out"}', value: 1}
          - {labels: '{alertname="CarpoolBackendUnreachable", instance="logins-refused"}', value: 1}
          - {labels: '{alertname="CarpoolHostDown", instance="logins-refused"}', value: 1}
          - {labels: '{alertname="CarpoolDown", instance="down"}', value: 1}
          - {labels: '{alertname="CarpoolBackendUnreachable", instance="unreachable"}', value: 1}
          - {labels: '{alertname="CarpoolWaitTimeouts", instance="timeouts"}', value: 1}
          - {labels: '{alertname="CarpoolClientsWaiting", instance="waiting"}', value: 1}
          - {labels: '{alertname="CarpoolPoolHeldIdle", instance="held"}', value: 1}
          - {labels: '{alertname="CarpoolPaused", instance="paused"}', value: 1}
          - {labels: '{alertname="CarpoolReloadFailed", instance="refused"}', value: 1}
          - {labels: '{alertname="CarpoolNeedsRestart", instance="stale"}', value: 1}
          - {labels: '{alertname="CarpoolEventLoopLag", instance="lagging"}', value: 1}
          - {labels: '{alertname="CarpoolFileDescriptorsLow", instance="files"}', value: 1}
          - {labels: '{alertname="CarpoolHostDown", instance="dead-host"}', value: 1}
          - {labels: '{alertname="CarpoolHostDown", instance="never-seen"}', value: 1}
          - {labels: '{alertname="CarpoolStandbyUnusable", instance="dead-standby"}', value: 1}
          - {labels: '{alertname="CarpoolStandbyUnusable", instance="behind"}', value: 1}
          - {labels: '{alertname="CarpoolPrimaryChanged", instance="promoted"}', value: 1}
          - {labels: '{alertname="CarpoolPoolerStuck", instance="stuck"}', value: 1}
          - {labels: '{alertname="CarpoolAtConnectionLimit", instance="capped"}', value: 1}
          - {labels: '{alertname="CarpoolLoginsRefusedAtLimit", instance="crowded"}', value: 1}
