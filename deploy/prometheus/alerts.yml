# For whoever runs floorcast. Alerts about orders go to planners: see docs/guides/alerts.md.
groups:
  - name: floorcast-pipeline
    rules:
      - alert: FloorcastNotPredicting
        expr: absent(floorcast_model_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker or server is answering events.
          action: Read the workers' logs, and check Kafka.

      - alert: FloorcastDown
        expr: up{job=~"floorcast.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} does not answer."
          action: Read its log.

      - alert: FloorcastNotReady
        expr: floorcast_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} has not been ready for 10 minutes."
          action: Read its log, and check its broker.

      - alert: FloorcastRestarting
        expr: changes(process_start_time_seconds{job=~"floorcast.*"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} keeps restarting."
          action: Read its log, and check its memory.

      - alert: FloorcastPartitionsUnheld
        expr: max(floorcast_kafka_topic_partitions) - sum(floorcast_kafka_partitions) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No worker holds {{ $value }} of the case partitions, so their orders stand still."
          action: Read the workers' logs.

      # A new worker finds the gap before it is first scraped, and `increase` would miss that.
      - alert: FloorcastInputExpired
        expr: >-
          increase(floorcast_kafka_skipped_records_total[6h]) > 0
          or (floorcast_kafka_skipped_records_total > 0
          unless floorcast_kafka_skipped_records_total offset 6h)
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted events before a worker read them, so orders may lack steps.
          action: Publish that time's events again. The worker's log has the offsets.

      - alert: FloorcastFallingBehind
        expr: >-
          histogram_quantile(0.5, sum by (le) (rate(floorcast_latency_seconds_bucket[5m]))) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Events wait {{ $value | humanizeDuration }} for their prediction."
          action: Unless a backfill is running, add workers.

      - alert: FloorcastRejectingMessages
        expr: >-
          sum(rate(floorcast_events_total{outcome="rejected"}[1h]))
          / sum(rate(floorcast_events_total[1h])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the last hour's messages were rejected."
          action: The dead letters name the field and the reason.

      - alert: FloorcastFeedSilent
        expr: max(floorcast_feed_silent) == 1
        labels: {severity: critical}
        annotations:
          summary: No event has come for longer than the plant ever pauses.
          action: Check the systems that publish events.

      - alert: FloorcastWebhookFailing
        expr: >-
          sum(increase(floorcast_webhook_alerts_total{outcome=~"refused|dropped"}[1h])) > 0
          or sum(increase(floorcast_webhook_alerts_total{outcome="retried"}[15m])) > 10
        labels: {severity: warning}
        annotations:
          summary: Alerts are not reaching the webhook.
          action: Check webhook_url. The alerts topic or feed still has them.

      - alert: FloorcastNotificationsFailing
        expr: >-
          sum by (channel) (increase(floorcast_notifications_total{outcome=~"refused|dropped"}[1h])) > 0
          or sum by (channel) (increase(floorcast_notifications_total{outcome="retried"}[15m])) > 10
        labels: {severity: warning}
        annotations:
          summary: "Messages are not reaching people by {{ $labels.channel }}."
          action: The log of the server or the board says why. Check that channel's settings.

      - alert: FloorcastSnapshotStale
        expr: max(floorcast_snapshot_stale) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Forecasts assume the usual load, since the floor has no fresh snapshot.
          action: Unless a backfill is running, check that every case partition has a worker that keeps up.

  - name: floorcast-server
    rules:
      - alert: FloorcastCannotWrite
        expr: increase(floorcast_failed_writes_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The server at {{ $labels.instance }} cannot write its state, and refuses input."
          action: Make room on its disk.

      - alert: FloorcastSourceFailing
        expr: floorcast_source_up == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The server at {{ $labels.instance }} cannot read all of its source, so dates may be old."
          action: Its log says which file or query fails. It catches up by itself once that is mended.

      # A time, since a counter that has risen before the first scrape shows no increase.
      - alert: FloorcastMqttEventsLost
        expr: time() - (floorcast_mqtt_loss_timestamp_seconds > 0) < 6 * 3600
        labels: {severity: critical}
        annotations:
          summary: "The MQTT broker has lost events that were meant for {{ $labels.instance }}."
          action: The server's log says when. Send them again, and check the broker's queue and persistence.

      - alert: FloorcastMqttOutputFailing
        expr: floorcast_mqtt_publishing == 0 or increase(floorcast_mqtt_oversized_total[1h]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Outputs of {{ $labels.instance }} are not reaching the MQTT broker."
          action: The server's log says why. Its feeds still have them.

  - name: floorcast-model
    rules:
      - alert: FloorcastDrift
        expr: max(floorcast_drift) == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The process has changed since the model was trained.
          action: The trainer acts once it has cases enough. The board's Accuracy page says what changed.

      - alert: FloorcastWorseThanNaive
        expr: >-
          sum(increase(floorcast_remaining_error_seconds_total{forecaster="model"}[7d]))
          / sum(increase(floorcast_remaining_error_seconds_total{forecaster="naive"}[7d])) > 1.1
          and sum(increase(floorcast_scored_finishes_total[7d])) >= 50
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: This week's finish dates were further off than those of a table of usual times.
          action: Look at floorcast models list, then roll back or train anew.

      - alert: FloorcastRangesTooNarrow
        expr: >-
          sum(increase(floorcast_remaining_covered_total[7d]))
          / sum(increase(floorcast_scored_intervals_total[7d])) < 0.6
          and sum(increase(floorcast_scored_intervals_total[7d])) >= 50
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of this week's orders ended in their range, against 80%."
          action: Check that the trainer runs and that no version is pinned.

      - alert: FloorcastAttributeNeverSent
        expr: max by (attribute) (floorcast_attribute_never_sent) == 1
        labels: {severity: warning}
        annotations:
          summary: "The model leans on {{ $labels.attribute }}, which no live event has."
          action: Send it, or train on a log without it.

      - alert: FloorcastVersionNotTakenUp
        expr: floorcast_model_info unless on (version) floorcast_store_info and on () floorcast_store_info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} still serves version {{ $labels.version }}."
          action: Its log says why it refuses the store's version.

      - alert: FloorcastTrainerFailing
        expr: increase(floorcast_trainer_runs_total{outcome="failed"}[6h]) > 0
        labels: {severity: warning}
        annotations:
          summary: The trainer has given up a review.
          action: Read its log, and check the model store's disk.

      - alert: FloorcastTrainerStuck
        expr: time() - floorcast_trainer_caught_up_timestamp_seconds > 3600
        labels: {severity: warning}
        annotations:
          summary: The trainer has not caught up with the cases for an hour.
          action: Read its log, and check Kafka.
