# For `promtool test rules`: each rule is quiet at one time of its story, and fires at a later one.
rule_files: [../../deploy/prometheus/alerts.yml]

tests:
  - name: The last worker goes.
    interval: 1m
    input_series:
      - {series: 'floorcast_model_info{version="1"}', values: 1x10 stale}
    alert_rule_test:
      - {alertname: FloorcastNotPredicting, eval_time: 14m}
      - alertname: FloorcastNotPredicting
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No worker or server is answering events.
              action: Read the workers' logs, and check Kafka.

  - name: The trainer blinks, and then stays away. Another job is not ours.
    interval: 1m
    input_series:
      - {series: 'up{job="floorcast-trainer",instance="a"}', values: 1 0 0 0 1 0x10}
      - {series: 'up{job="other"}', values: 0x15}
    alert_rule_test:
      - {alertname: FloorcastDown, eval_time: 8m}
      - alertname: FloorcastDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: floorcast-trainer, instance: a}
            exp_annotations:
              summary: floorcast-trainer at a does not answer.
              action: Read its log.

  - name: A worker never finishes recovering.
    interval: 1m
    input_series:
      - {series: 'floorcast_ready{job="floorcast-worker",instance="a"}', values: 1 0x15}
    alert_rule_test:
      - {alertname: FloorcastNotReady, eval_time: 9m}
      - alertname: FloorcastNotReady
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: floorcast-worker, instance: a}
            exp_annotations:
              summary: floorcast-worker at a has not been ready for 10 minutes.
              action: Read its log, and check its broker.

  - name: A worker restarts three times.
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="floorcast-worker",instance="a"}', values: 0 0 100 100 200 200 300 300}
    alert_rule_test:
      - {alertname: FloorcastRestarting, eval_time: 5m}
      - alertname: FloorcastRestarting
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: floorcast-worker, instance: a}
            exp_annotations:
              summary: floorcast-worker at a keeps restarting.
              action: Read its log, and check its memory.

  - name: A partition moves, and later finds no worker.
    interval: 1m
    input_series:
      - {series: 'floorcast_kafka_topic_partitions{instance="a"}', values: 4x40}
      - {series: 'floorcast_kafka_topic_partitions{instance="b"}', values: 4x40}
      - {series: 'floorcast_kafka_partitions{instance="a"}', values: 2 0 3x38}
      - {series: 'floorcast_kafka_partitions{instance="b"}', values: 2 0 1x18 0x19}
    alert_rule_test:
      - {alertname: FloorcastPartitionsUnheld, eval_time: 20m}
      - alertname: FloorcastPartitionsUnheld
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No worker holds 1 of the case partitions, so their orders stand still.
              action: Read the workers' logs.

  - name: A worker starts after a long stop, and finds that input has expired.
    interval: 5m
    input_series:
      - {series: 'floorcast_kafka_skipped_records_total{instance="a"}', values: 0x100}
      - {series: 'floorcast_kafka_skipped_records_total{instance="b"}', values: _x4 700x96}
    alert_rule_test:
      - {alertname: FloorcastInputExpired, eval_time: 10m}
      - alertname: FloorcastInputExpired
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, instance: b}
            exp_annotations:
              summary: Kafka deleted events before a worker read them, so orders may lack steps.
              action: Publish that time's events again. The worker's log has the offsets.
      - {alertname: FloorcastInputExpired, eval_time: 7h}

  - name: Answers are quick for half an hour, and then slow.
    interval: 1m
    input_series:
      - {series: 'floorcast_latency_seconds_bucket{le="30"}', values: 0+60x30 1800x29}
      - {series: 'floorcast_latency_seconds_bucket{le="120"}', values: 0+60x60}
      - {series: 'floorcast_latency_seconds_bucket{le="+Inf"}', values: 0+60x60}
    alert_rule_test:
      - {alertname: FloorcastFallingBehind, eval_time: 30m}
      - alertname: FloorcastFallingBehind
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Events wait 1m 15s for their prediction.
              action: Unless a backfill is running, add workers.

  - name: One message in 200 is rejected, and then one in 5.
    interval: 1m
    input_series:
      - {series: 'floorcast_events_total{outcome="accepted"}', values: 0+199x60 12100+160x79}
      - {series: 'floorcast_events_total{outcome="rejected"}', values: 0+1x60 100+40x79}
    alert_rule_test:
      - {alertname: FloorcastRejectingMessages, eval_time: 60m}
      - alertname: FloorcastRejectingMessages
        eval_time: 130m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 20% of the last hour's messages were rejected.
              action: The dead letters name the field and the reason.

  - name: One worker of two finds the feed silent.
    interval: 1m
    input_series:
      - {series: 'floorcast_feed_silent{instance="a"}', values: 0x5 1x5}
      - {series: 'floorcast_feed_silent{instance="b"}', values: 0x11}
    alert_rule_test:
      - {alertname: FloorcastFeedSilent, eval_time: 4m}
      - alertname: FloorcastFeedSilent
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No event has come for longer than the plant ever pauses.
              action: Check the systems that publish events.

  - name: Two retries are no trouble, but a refusal is.
    interval: 1m
    input_series:
      - {series: 'floorcast_webhook_alerts_total{outcome="retried"}', values: 0 1 2x28}
      - {series: 'floorcast_webhook_alerts_total{outcome="refused"}', values: 0x20 1x9}
    alert_rule_test:
      - {alertname: FloorcastWebhookFailing, eval_time: 10m}
      - alertname: FloorcastWebhookFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Alerts are not reaching the webhook.
              action: Check webhook_url. The alerts topic or feed still has them.

  - name: The webhook stops answering.
    interval: 1m
    input_series:
      - {series: 'floorcast_webhook_alerts_total{outcome="retried"}', values: 0x10 1+1x20}
    alert_rule_test:
      - {alertname: FloorcastWebhookFailing, eval_time: 12m}
      - alertname: FloorcastWebhookFailing
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Alerts are not reaching the webhook.
              action: Check webhook_url. The alerts topic or feed still has them.

  - name: The mail server refuses a message, while Slack takes its own after a retry.
    interval: 1m
    input_series:
      - {series: 'floorcast_notifications_total{channel="slack",outcome="retried"}', values: 0 1x29}
      - {series: 'floorcast_notifications_total{channel="email",outcome="refused"}', values: 0x20 1x9}
    alert_rule_test:
      - {alertname: FloorcastNotificationsFailing, eval_time: 10m}
      - alertname: FloorcastNotificationsFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, channel: email}
            exp_annotations:
              summary: Messages are not reaching people by email.
              action: The log of the server or the board says why. Check that channel's settings.

  - name: A snapshot is late after a rebalance, and then none comes.
    interval: 1m
    input_series:
      - {series: 'floorcast_snapshot_stale{instance="a"}', values: 0 1 1 0 0 1x20}
    alert_rule_test:
      - {alertname: FloorcastSnapshotStale, eval_time: 18m}
      - alertname: FloorcastSnapshotStale
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Forecasts assume the usual load, since the floor has no fresh snapshot.
              action: Unless a backfill is running, check that every case partition has a worker that keeps up.

  - name: The server's disk fills.
    interval: 1m
    input_series:
      - {series: 'floorcast_failed_writes_total{instance="a"}', values: 0x5 1+1x5}
    alert_rule_test:
      - {alertname: FloorcastCannotWrite, eval_time: 5m}
      - alertname: FloorcastCannotWrite
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: The server at a cannot write its state, and refuses input.
              action: Make room on its disk.

  - name: A table is locked for a few polls, and later the database is gone.
    interval: 1m
    input_series:
      - {series: 'floorcast_source_up{instance="a"}', values: 1 0 0 0 1 0x20}
    alert_rule_test:
      - {alertname: FloorcastSourceFailing, eval_time: 18m}
      - alertname: FloorcastSourceFailing
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The server at a cannot read all of its source, so dates may be old.
              action: Its log says which file or query fails. It catches up by itself once that is mended.

  - name: One server comes back to find that the broker has dropped events. Another has lost none.
    interval: 1m
    input_series:
      - {series: 'floorcast_mqtt_loss_timestamp_seconds{instance="a"}', values: 0x5 _x60 3900x400}
      - {series: 'floorcast_mqtt_loss_timestamp_seconds{instance="b"}', values: 0x460}
    alert_rule_test:
      - {alertname: FloorcastMqttEventsLost, eval_time: 5m}
      - alertname: FloorcastMqttEventsLost
        eval_time: 68m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: The MQTT broker has lost events that were meant for a.
              action: The server's log says when. Send them again, and check the broker's queue and persistence.
      - {alertname: FloorcastMqttEventsLost, eval_time: 430m}

  - name: One server's MQTT output blinks and then sticks. Another has an output that is too large.
    interval: 1m
    input_series:
      - {series: 'floorcast_mqtt_publishing{instance="a"}', values: 1 0 0 1 1 0x10}
      - {series: 'floorcast_mqtt_oversized_total{instance="b"}', values: 0x4 1x10}
    alert_rule_test:
      - {alertname: FloorcastMqttOutputFailing, eval_time: 8m}
      - alertname: FloorcastMqttOutputFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: Outputs of a are not reaching the MQTT broker.
              action: The server's log says why. Its feeds still have them.
          - exp_labels: {severity: warning, instance: b}
            exp_annotations:
              summary: Outputs of b are not reaching the MQTT broker.
              action: The server's log says why. Its feeds still have them.

  - name: Drift lasts.
    interval: 1m
    input_series:
      - {series: 'floorcast_drift', values: 1x70}
    alert_rule_test:
      - {alertname: FloorcastDrift, eval_time: 50m}
      - alertname: FloorcastDrift
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: The process has changed since the model was trained.
              action: The trainer acts once it has cases enough. The board's Accuracy page says what changed.

  - name: Dates are twice as far off as the naive ones, at first for too few orders to say.
    interval: 1m
    input_series:
      - {series: 'floorcast_remaining_error_seconds_total{forecaster="model"}', values: 0+100x200}
      - {series: 'floorcast_remaining_error_seconds_total{forecaster="naive"}', values: 0+50x200}
      - {series: 'floorcast_scored_finishes_total', values: 0+0.5x200}
    alert_rule_test:
      - {alertname: FloorcastWorseThanNaive, eval_time: 90m}
      - alertname: FloorcastWorseThanNaive
        eval_time: 170m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: This week's finish dates were further off than those of a table of usual times.
              action: Look at floorcast models list, then roll back or train anew.

  - name: Half of the orders end in their range, at first of too few to say.
    interval: 1m
    input_series:
      - {series: 'floorcast_remaining_covered_total', values: 0+0.25x200}
      - {series: 'floorcast_scored_intervals_total', values: 0+0.5x200}
    alert_rule_test:
      - {alertname: FloorcastRangesTooNarrow, eval_time: 90m}
      - alertname: FloorcastRangesTooNarrow
        eval_time: 170m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 50% of this week's orders ended in their range, against 80%.
              action: Check that the trainer runs and that no version is pinned.

  - name: The stream lacks one attribute of two.
    interval: 1m
    input_series:
      - {series: 'floorcast_attribute_never_sent{attribute="quantity"}', values: 0x5 1x5}
      - {series: 'floorcast_attribute_never_sent{attribute="part"}', values: 0x11}
    alert_rule_test:
      - {alertname: FloorcastAttributeNeverSent, eval_time: 4m}
      - alertname: FloorcastAttributeNeverSent
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, attribute: quantity}
            exp_annotations:
              summary: The model leans on quantity, which no live event has.
              action: Send it, or train on a log without it.

  - name: With no trainer there is nothing to compare with. Then one worker of two lags.
    interval: 1m
    input_series:
      - {series: 'floorcast_model_info{instance="a",version="1"}', values: 1x40}
      - {series: 'floorcast_model_info{instance="b",version="2"}', values: 1x40}
      - {series: 'floorcast_store_info{instance="t",version="2"}', values: _x20 1x20}
    alert_rule_test:
      - {alertname: FloorcastVersionNotTakenUp, eval_time: 19m}
      - alertname: FloorcastVersionNotTakenUp
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, version: "1"}
            exp_annotations:
              summary: a still serves version 1.
              action: Its log says why it refuses the store's version.

  - name: A challenger loses, and later a review fails.
    interval: 1m
    input_series:
      - {series: 'floorcast_trainer_runs_total{outcome="kept"}', values: 0 1x10}
      - {series: 'floorcast_trainer_runs_total{outcome="failed"}', values: 0x5 1x5}
    alert_rule_test:
      - {alertname: FloorcastTrainerFailing, eval_time: 4m}
      - alertname: FloorcastTrainerFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, outcome: failed}
            exp_annotations:
              summary: The trainer has given up a review.
              action: Read its log, and check the model store's disk.

  - name: The trainer keeps up for 70 minutes, and then hangs.
    interval: 1m
    input_series:
      - {series: 'floorcast_trainer_caught_up_timestamp_seconds', values: 0+60x70 4200x70}
    alert_rule_test:
      - {alertname: FloorcastTrainerStuck, eval_time: 100m}
      - alertname: FloorcastTrainerStuck
        eval_time: 135m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The trainer has not caught up with the cases for an hour.
              action: Read its log, and check Kafka.

  - name: A model that beats the naive one, with ranges that hold, raises nothing.
    interval: 1m
    input_series:
      - {series: 'floorcast_remaining_error_seconds_total{forecaster="model"}', values: 0+50x200}
      - {series: 'floorcast_remaining_error_seconds_total{forecaster="naive"}', values: 0+100x200}
      - {series: 'floorcast_scored_finishes_total', values: 0+5x200}
      - {series: 'floorcast_remaining_covered_total', values: 0+4x200}
      - {series: 'floorcast_scored_intervals_total', values: 0+5x200}
    alert_rule_test:
      - {alertname: FloorcastWorseThanNaive, eval_time: 170m}
      - {alertname: FloorcastRangesTooNarrow, eval_time: 170m}
