# promtool test rules alerts.test.yml
rule_files:
  - alerts.yml

evaluation_interval: 1m

tests:
  - name: a dead service is down; one that restarts, or another job's, is not
    interval: 1m
    input_series:
      - series: 'up{job="sifter",instance="merger"}'
        values: 1x4 0x10
      - series: 'up{job="sifter",instance="scorer-1"}'
        values: 1x3 0 1x3 0 1x5
      - series: 'up{job="node",instance="disk"}'
        values: 0x15
    alert_rule_test:
      - {eval_time: 4m, alertname: SifterServiceDown, exp_alerts: []}
      - eval_time: 9m
        alertname: SifterServiceDown
        exp_alerts:
          - exp_labels: {job: sifter, instance: merger, severity: critical}
            exp_annotations:
              summary: merger does not answer
              action: >-
                Read its last log lines, mend the cause and start it again. It resumes where it stopped. If it is
                retired, remove its file from the result folder's targets.

  - name: a stopped scorer is missing, but not from an embedded run
    interval: 1m
    input_series:
      - series: 'sifter_info{job="sifter",service="producer"}'
        values: 1x20
      - series: 'sifter_info{job="sifter",service="clusterer"}'
        values: 1x20
      - series: 'sifter_info{job="sifter",service="merger"}'
        values: 1x20
      - series: 'sifter_info{job="sifter",service="scorer"}'
        values: 1x7 stale
      - series: 'sifter_info{job="sifter-embedded",service="embedded"}'
        values: 1x20
    alert_rule_test:
      - {eval_time: 7m, alertname: SifterServiceMissing, exp_alerts: []}
      - eval_time: 15m
        alertname: SifterServiceMissing
        exp_alerts:
          - exp_labels: {job: sifter, service: scorer, severity: critical}
            exp_annotations:
              summary: Candidates are produced, but no scorer runs
              action: >-
                Start it before Kafka's retention runs out. Until then nothing is lost.

  - name: a service that fails its health check is stuck
    interval: 1m
    input_series:
      - series: 'sifter_healthy{job="sifter",instance="clusterer"}'
        values: 1x4 0x10
      - series: 'sifter_healthy{job="sifter",instance="merger"}'
        values: 1x15
    alert_rule_test:
      - {eval_time: 4m, alertname: SifterServiceStuck, exp_alerts: []}
      - eval_time: 8m
        alertname: SifterServiceStuck
        exp_alerts:
          - exp_labels: {job: sifter, instance: clusterer, severity: critical}
            exp_annotations:
              summary: clusterer is stuck
              action: >-
                Run sifter status for the reason. If several are stuck, start the broker. Otherwise check this
                one's disks and links, and restart it.

  - name: a stage with work and no progress is stalled; an idle or a working one is not
    interval: 1m
    input_series:
      - series: 'sifter_candidates_held{job="sifter",stage="merge"}'
        values: 500x20
      - series: 'sifter_consumer_lag_messages{job="sifter",stage="merge"}'
        values: 0x20
      - series: 'sifter_last_progress_timestamp_seconds{job="sifter",stage="merge"}'
        values: 0x20
      - series: 'sifter_candidates_held{job="sifter",stage="score"}'
        values: 0x20
      - series: 'sifter_consumer_lag_messages{job="sifter",stage="score"}'
        values: 0x20
      - series: 'sifter_last_progress_timestamp_seconds{job="sifter",stage="score"}'
        values: 0x20
      - series: 'sifter_candidates_held{job="sifter",stage="cluster"}'
        values: 900x20
      - series: 'sifter_consumer_lag_messages{job="sifter",stage="cluster"}'
        values: 0x20
      - series: 'sifter_last_progress_timestamp_seconds{job="sifter",stage="cluster"}'
        values: 0+60x20
    alert_rule_test:
      - {eval_time: 9m, alertname: SifterStageStalled, exp_alerts: []}
      - eval_time: 15m
        alertname: SifterStageStalled
        exp_alerts:
          - exp_labels: {job: sifter, stage: merge, severity: critical}
            exp_annotations:
              summary: Candidates wait at the merge stage, which has done nothing for 10 minutes
              action: >-
                Run sifter status and restart the first stage that has stopped.

  - name: a large lag that rises is growing; one that drains, or a small one, is not
    interval: 1m
    input_series:
      - series: 'sifter_consumer_lag_messages{job="sifter",stage="score"}'
        values: 0+50x30
      - series: 'sifter_consumer_lag_messages{job="sifter",stage="cluster"}'
        values: 9000-100x30
      - series: 'sifter_consumer_lag_messages{job="sifter",stage="merge"}'
        values: 0+1x30
    alert_rule_test:
      - {eval_time: 8m, alertname: SifterLagGrowing, exp_alerts: []}
      - eval_time: 25m
        alertname: SifterLagGrowing
        exp_alerts:
          - exp_labels: {job: sifter, stage: score, severity: warning}
            exp_annotations:
              summary: The score stage falls further behind
              action: >-
                Find the busiest stage on the throughput dashboard. Add scorers for score, ranks for cluster, or a
                faster disk for merge and archive.

  - name: a reader that loses ground is behind; one that works off old files is not
    interval: 1m
    input_series:
      - series: 'sifter_read_delay_seconds{job="sifter",instance="slow"}'
        values: 0+40x30
      - series: 'sifter_read_delay_seconds{job="sifter",instance="catching-up"}'
        values: 9000-200x30
    alert_rule_test:
      - {eval_time: 12m, alertname: SifterReadingBehind, exp_alerts: []}
      - eval_time: 25m
        alertname: SifterReadingBehind
        exp_alerts:
          - exp_labels: {job: sifter, instance: slow, severity: warning}
            exp_annotations:
              summary: slow reads files ever later after they are written
              action: >-
                Give it more workers, or share the folders between more producers.

  - name: many bad files are a surge; a small share, or a few on a quiet night, are not
    interval: 1m
    input_series:
      - series: 'sifter_quarantined_total{job="sifter",cause="cut_off"}'
        values: 0x10 100+100x20
      - series: 'sifter_verdicts_total{job="sifter",verdict="reject"}'
        values: 0+2000x31
      - series: 'sifter_quarantined_total{job="sifter-usual",cause="cut_off"}'
        values: 0+5x31
      - series: 'sifter_verdicts_total{job="sifter-usual",verdict="reject"}'
        values: 0+2000x31
      - series: 'sifter_quarantined_total{job="sifter-quiet",cause="cut_off"}'
        values: 0+1x31
      - series: 'sifter_verdicts_total{job="sifter-quiet",verdict="reject"}'
        values: 0x31
    alert_rule_test:
      - {eval_time: 10m, alertname: SifterQuarantineSurge, exp_alerts: []}
      - eval_time: 25m
        alertname: SifterQuarantineSurge
        exp_alerts:
          - exp_labels: {job: sifter, severity: warning}
            exp_annotations:
              summary: Many files cannot be used
              action: >-
                Run sifter status for the causes, and see the log for the files. Empty or cut-off files point to a
                full disk or a dying fold job. A file that is written again is read again.

  - name: many accepts are a flood; a small share, or a few on a quiet night, are not
    interval: 1m
    input_series:
      - series: 'sifter_verdicts_total{job="sifter",verdict="accept"}'
        values: 0x10 500+500x20
      - series: 'sifter_verdicts_total{job="sifter",verdict="reject"}'
        values: 0+2000x31
      - series: 'sifter_verdicts_total{job="sifter-usual",verdict="accept"}'
        values: 0+20x31
      - series: 'sifter_verdicts_total{job="sifter-usual",verdict="reject"}'
        values: 0+2000x31
      - series: 'sifter_verdicts_total{job="sifter-quiet",verdict="accept"}'
        values: 0+2x31
      - series: 'sifter_verdicts_total{job="sifter-quiet",verdict="reject"}'
        values: 0+2x31
    alert_rule_test:
      - {eval_time: 10m, alertname: SifterAcceptFlood, exp_alerts: []}
      - eval_time: 25m
        alertname: SifterAcceptFlood
        exp_alerts:
          - exp_labels: {job: sifter, severity: warning}
            exp_annotations:
              summary: Over 5% of candidates are accepted
              action: >-
                Open sifter review. A bright known pulsar needs nothing. One period in many beams is interference: add
                it to the birdies. Many unrelated periods mean that the model does not suit the data.

  - name: a beam that stops alone is silent; all of them at the night's end are not
    interval: 1m
    input_series:
      - series: 'sifter_beam_candidates_total{job="sifter",beam="1"}'
        values: 0+100x45
      - series: 'sifter_beam_candidates_total{job="sifter",beam="2"}'
        values: 0+100x10 1000x35
      - series: 'sifter_beam_candidates_total{job="sifter",beam="unknown"}'
        values: 5x45
      - series: 'sifter_beam_candidates_total{job="sifter-ended",beam="1"}'
        values: 0+100x10 1000x35
      - series: 'sifter_beam_candidates_total{job="sifter-ended",beam="2"}'
        values: 0+100x10 1000x35
    alert_rule_test:
      - {eval_time: 20m, alertname: SifterBeamSilent, exp_alerts: []}
      - eval_time: 40m
        alertname: SifterBeamSilent
        exp_alerts:
          - exp_labels: {job: sifter, beam: "2", severity: warning}
            exp_annotations:
              summary: Beam 2 has given nothing for 15 minutes, while the others have
              action: >-
                Check that beam's receiver, its search node, the mount of its folder, and its producer.

  - name: files that stay lost are announced; those that are sent again at once are not
    interval: 1m
    input_series:
      - series: 'sifter_lost_files{job="sifter"}'
        values: 0x4 150x10
      - series: 'sifter_lost_files{job="sifter-mended"}'
        values: 0x7 64 0x6
    alert_rule_test:
      - {eval_time: 4m, alertname: SifterFilesLost, exp_alerts: []}
      - eval_time: 8m
        alertname: SifterFilesLost
        exp_alerts:
          - exp_labels: {job: sifter, severity: critical}
            exp_annotations:
              summary: 150 files were seen and have no verdict
              action: >-
                Run sifter status for the cause, and see quarantine.csv for the files. Put them back and run their
                producer, or replay the archive. If they are gone for good, run sifter status --accept-losses.

  - name: one new source and its confirmation are announced, and a restart announces nothing
    interval: 1m
    input_series:
      - series: 'sifter_new_sources{job="sifter"}'
        values: 0x4 1x20 stale _x60 1x20
      - series: 'sifter_confirmed_sources{job="sifter"}'
        values: 0x9 1x15 stale _x60 1x20
    alert_rule_test:
      - {eval_time: 4m, alertname: SifterNewSource, exp_alerts: []}
      - {eval_time: 6m, alertname: SifterSourceConfirmed, exp_alerts: []}
      - {eval_time: 22m, alertname: SifterNewSource, exp_alerts: []}
      - {eval_time: 90m, alertname: SifterNewSource, exp_alerts: []}
      - {eval_time: 90m, alertname: SifterSourceConfirmed, exp_alerts: []}
      - eval_time: 6m
        alertname: SifterNewSource
        exp_alerts:
          - exp_labels: {job: sifter, severity: info}
            exp_annotations:
              summary: A source that is neither a known pulsar nor interference has appeared
              action: Open sifter review, or read the top of sources.csv.
      - eval_time: 11m
        alertname: SifterSourceConfirmed
        exp_alerts:
          - exp_labels: {job: sifter, severity: warning}
            exp_annotations:
              summary: A new source has been seen again on another night
              action: Open sifter review, and plan its follow-up.

  - name: a source that was found while Prometheus could not see it is announced afterwards
    interval: 1m
    input_series:
      - series: 'sifter_new_sources{job="sifter-restarted"}'
        values: 3x20 stale _x60 4x20
      - series: 'sifter_new_sources{job="sifter-begun"}'
        values: _x82 1x20
    alert_rule_test:
      - eval_time: 85m
        alertname: SifterNewSource
        exp_alerts:
          - exp_labels: {job: sifter-restarted, severity: info}
            exp_annotations: &new_source
              summary: A source that is neither a known pulsar nor interference has appeared
              action: Open sifter review, or read the top of sources.csv.
          - exp_labels: {job: sifter-begun, severity: info}
            exp_annotations: *new_source
      - {eval_time: 100m, alertname: SifterNewSource, exp_alerts: []}

  - name: a beam that misses its shadows is insensitive; one that finds them, or has few, is not
    interval: 1m
    input_series:
      - series: 'sifter_beam_shadows_total{job="sifter",beam="1"}'
        values: 0+1x60
      - series: 'sifter_beam_shadows_recovered_total{job="sifter",beam="1"}'
        values: 0+0.9x60
      - series: 'sifter_beam_shadows_total{job="sifter",beam="2"}'
        values: 0+1x60
      - series: 'sifter_beam_shadows_recovered_total{job="sifter",beam="2"}'
        values: 0+0.2x60
      - series: 'sifter_beam_shadows_total{job="sifter",beam="3"}'
        values: 0+0.1x60
      - series: 'sifter_beam_shadows_recovered_total{job="sifter",beam="3"}'
        values: 0x60
    alert_rule_test:
      - {eval_time: 15m, alertname: SifterSensitivityLow, exp_alerts: []}
      - eval_time: 40m
        alertname: SifterSensitivityLow
        exp_alerts:
          - exp_labels: {job: sifter, beam: "2", severity: warning}
            exp_annotations:
              summary: Under half of the simulated pulsars in beam 2 are recovered
              action: >-
                Look at that beam's folds in sifter review. If it is alone, check its receiver and its interference.
                If every beam is low, the model does not suit the data.
