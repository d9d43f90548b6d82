groups:
  - name: sifter-services
    rules:
      - alert: SifterServiceDown
        expr: up{job=~"sifter.*"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          action: >-
            Read its last log lines, mend the cause and start it again. It resumes where it stopped.
            If it is retired, remove its file from the result folder's targets.

      # A service that was stopped in good order withdraws its address, so it is not down but absent.
      - alert: SifterServiceMissing
        expr: |
          (
            label_replace(count by (job) (sifter_info{service="producer"}), "service", "scorer", "", "")
            or label_replace(count by (job) (sifter_info{service="producer"}), "service", "clusterer", "", "")
            or label_replace(count by (job) (sifter_info{service="producer"}), "service", "merger", "", "")
          ) unless on (job, service) sifter_info
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Candidates are produced, but no {{ $labels.service }} runs"
          action: Start it before Kafka's retention runs out. Until then nothing is lost.

      - alert: SifterServiceStuck
        expr: sifter_healthy == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} is stuck"
          action: >-
            Run sifter status for the reason. If several are stuck, start the broker.
            Otherwise check this one's disks and links, and restart it.

      - alert: SifterStageStalled
        expr: |
          (sifter_candidates_held > 0 or sifter_consumer_lag_messages > 0)
          and time() - sifter_last_progress_timestamp_seconds > 600
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Candidates wait at the {{ $labels.stage }} stage, which has done nothing for 10 minutes"
          action: >-
            Run sifter status and restart the first stage that has stopped.

      - alert: SifterFilesLost
        expr: sifter_lost_files > 0
        for: 2m # A producer that still has the files sends them again within this time.
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} files were seen and have no verdict"
          action: >-
            Run sifter status for the cause, and see quarantine.csv for the files. Put them back and run their
            producer, or replay the archive. If they are gone for good, run sifter status --accept-losses.

      - alert: SifterLagGrowing
        expr: |
          sum by (job, stage) (sifter_consumer_lag_messages) > 100
          and sum by (job, stage) (deriv(sifter_consumer_lag_messages[10m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.stage }} stage falls further behind"
          action: >-
            Find the busiest stage on the throughput dashboard.
            Add scorers for score, ranks for cluster, or a faster disk for merge and archive.

      - alert: SifterReadingBehind
        expr: sifter_read_delay_seconds > 300 and deriv(sifter_read_delay_seconds[10m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} reads files ever later after they are written"
          action: Give it more workers, or share the folders between more producers.

  - name: sifter-discoveries
    rules:
      # These totals are the store's, so what was found as a service stopped is announced after its next start.
      - alert: SifterNewSource
        expr: |
          sifter_new_sources
            > (last_over_time(sifter_new_sources[7d] offset 15m) or 0 * sifter_new_sources)
        labels:
          severity: info
        annotations:
          summary: A source that is neither a known pulsar nor interference has appeared
          action: Open sifter review, or read the top of sources.csv.

      - alert: SifterSourceConfirmed
        expr: |
          sifter_confirmed_sources
            > (last_over_time(sifter_confirmed_sources[7d] offset 15m) or 0 * sifter_confirmed_sources)
        labels:
          severity: warning
        annotations:
          summary: A new source has been seen again on another night
          action: Open sifter review, and plan its follow-up.

  - name: sifter-science
    rules:
      - alert: SifterSensitivityLow
        expr: |
          sum by (job, beam) (increase(sifter_beam_shadows_total[6h])) >= 20
          and sum by (job, beam) (increase(sifter_beam_shadows_recovered_total[6h]))
            < 0.5 * sum by (job, beam) (increase(sifter_beam_shadows_total[6h]))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Under half of the simulated pulsars in beam {{ $labels.beam }} are recovered"
          action: >-
            Look at that beam's folds in sifter review. If it is alone, check its receiver and its interference.
            If every beam is low, the model does not suit the data.

      - alert: SifterQuarantineSurge
        expr: |
          sum by (job) (increase(sifter_quarantined_total[10m])) > 20
          and sum by (job) (increase(sifter_quarantined_total[10m]))
            > 0.02 * sum by (job) (increase(sifter_verdicts_total[10m]))
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Many files cannot be used
          action: >-
            Run sifter status for the causes, and see the log for the files. Empty or cut-off files point to a full
            disk or a dying fold job. A file that is written again is read again.

      - alert: SifterAcceptFlood
        expr: |
          sum by (job) (increase(sifter_verdicts_total{verdict="accept"}[15m])) > 100
          and sum by (job) (increase(sifter_verdicts_total{verdict="accept"}[15m]))
            > 0.05 * sum by (job) (increase(sifter_verdicts_total[15m]))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Over 5% of candidates are accepted
          action: >-
            Open sifter review. A bright known pulsar needs nothing. One period in many beams is interference:
            add it to the birdies. Many unrelated periods mean that the model does not suit the data.

      - alert: SifterBeamSilent
        expr: |
          (
            sum by (job, beam) (max_over_time(sifter_beam_candidates_total{beam!~"unknown|other"}[6h])) > 0
            unless sum by (job, beam) (increase(sifter_beam_candidates_total[15m])) > 0
          ) and on (job) avg by (job) (sum by (job, beam) (increase(sifter_beam_candidates_total[15m]))) > 20
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Beam {{ $labels.beam }} has given nothing for 15 minutes, while the others have"
          action: Check that beam's receiver, its search node, the mount of its folder, and its producer.
