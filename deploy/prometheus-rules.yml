# What the server cannot be relied on to say itself. Store gauges are the same on every replica.
groups:
  - name: statekeep
    rules:
      - alert: StatekeepDown
        expr: up{job="statekeep"} == 0 or absent(up{job="statekeep"})
        for: 2m
        labels: { severity: critical }
        annotations: { summary: A statekeep server does not answer. }
      - alert: StatekeepDatabaseDown
        expr: statekeep_database_up == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: The server cannot use its database. Callers get 503. }
      - alert: StatekeepKeyUnavailable
        expr: statekeep_key_up == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: A root key does not answer. Callers get 503 once the cached key lapses. }
      - alert: StatekeepFaults
        expr: sum(rate(statekeep_http_requests_total{status="500"}[10m])) > 0
        labels: { severity: warning }
        annotations: { summary: Requests are failing. The server's log has the cause. }
      - alert: StatekeepBackupOld
        expr: time() - max(statekeep_last_backup_timestamp_seconds) > 26 * 3600
        for: 30m
        labels: { severity: critical }
        annotations: { summary: No backup has been taken for over a day. }
      - alert: StatekeepRehearsalOld
        expr: time() - max(statekeep_last_rehearsal_timestamp_seconds) > 15 * 86400
        for: 1h
        labels: { severity: warning }
        annotations: { summary: No restore has been rehearsed for over two weeks. }
      - alert: StatekeepAlertsUndelivered
        expr: max(min_over_time(statekeep_undelivered_alerts[10m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: A receiver is not getting alerts. Run statekeep alerts test. }
      - alert: StatekeepAuditUnshipped
        expr: max(min_over_time(statekeep_unshipped_events[15m])) > 0 and max(statekeep_failing_jobs) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: Audit events are not leaving the machine. }
      - alert: StatekeepJobsFailing
        expr: max(statekeep_failing_jobs) > 0
        for: 30m
        labels: { severity: warning }
        annotations: { summary: Background work keeps failing. The server's log has the cause. }
      - alert: StatekeepRotationUnfinished
        expr: max(statekeep_store_keys) > 1
        for: 6h
        labels: { severity: warning }
        annotations: { summary: A key rotation has not ended. Run statekeep key status. }
      - alert: StatekeepWritesInQuarantine
        expr: max(statekeep_quarantined_writes) > 0
        for: 1h
        labels: { severity: warning }
        annotations: { summary: A refused write waits for a decision. Run statekeep quarantine list. }
