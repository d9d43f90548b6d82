# For deploy/docker/compose.yml.
global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: sifter
    static_configs:
      - targets: ["producer:9641", "clusterer:9643", "merger:9644", "archiver:9645"]
    # One address for each replica.
    dns_sd_configs:
      - names: [scorer]
        type: A
        port: 9642
        refresh_interval: 10s
