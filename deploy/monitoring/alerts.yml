# The thresholds are starting points. docs/operations.md says what to do on each failure.
groups:
  - name: learnstream-workers  # Leave this group out for an embedded gateway, which has no workers.
    rules:
      - alert: LearnstreamNoWorkerReady
        expr: absent(learnstream_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is ready, so tutors get no decisions.
          description: Events wait in Kafka. The last line of a worker's log names the cause.

      - alert: LearnstreamWorkerNotReady
        expr: learnstream_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.instance }} is not ready.
          description: Its /readyz says why.

      - alert: LearnstreamWorkerRestarting
        expr: changes(process_start_time_seconds[30m]) > 2 and last_over_time(learnstream_ready[30m])
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.instance }} keeps restarting.
          description: The last line of its previous log names the cause and the remedy.

      - alert: LearnstreamFallingBehind
        expr: sum(learnstream_lag_records) > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} records are waiting."
          description: Add workers, up to one for each partition, unless this is a bulk upload.

      - alert: LearnstreamSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(learnstream_latency_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The slowest outputs take {{ $value | humanizeDuration }}.
          description: Check the workers' CPU, then Redis and Kafka.

      - alert: LearnstreamDeadLetters
        expr: >
          sum by (kind) (increase(learnstream_dead_letters_total[15m]))
          / scalar(sum(increase(learnstream_intake_records_total[15m]))) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the input is refused as {{ $labels.kind }}."
          description: Read the causes with `learnstream dead-letters --kind {{ $labels.kind }}`.

      - alert: LearnstreamRedisLostState
        expr: sum(increase(learnstream_recoveries_total{kind=~"seek_back|restore"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Redis lost state, and the workers are restoring it from the journal.
          description: No event is lost. Check Redis's persistence and failovers.

  - name: learnstream-models
    rules:
      - alert: LearnstreamMiscalibrated
        expr: >
          sum(abs(
            sum by (bin) (increase(learnstream_calibration_predicted_total[1d]))
            - sum by (bin) (increase(learnstream_calibration_correct_total[1d]))
          )) / (sum(increase(learnstream_calibration_answers_total[1d])) > 2000) > 0.05
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Predictions miss the share of right answers by {{ $value | printf "%.2f" }}.
          description: Stops may come too early or too late. Export, train and rebuild.

      - alert: LearnstreamUnknownSkills
        expr: >
          sum(increase(learnstream_unknown_total{kind="skill"}[1d]))
          / (sum(increase(learnstream_calibration_answers_total[1d])) > 2000) > 0.1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Many answers name skills that the bundle was not trained on.
          description: A game renamed its skills, or there is now enough play to train a bundle.

  - name: learnstream-gateway
    rules:
      - alert: LearnstreamGatewayErrors
        expr: >
          sum(rate(learnstream_gateway_requests_total{status=~"5.."}[5m]))
          / sum(rate(learnstream_gateway_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The gateway fails {{ $value | humanizePercentage }} of its requests.
          description: Its /readyz and its log say why.
