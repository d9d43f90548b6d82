# For services on machines of their own. Each one writes its address into the result folder's `targets`.
global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - alerts.yml

scrape_configs:
  # One job for each deployment. The rules and dashboards take every job whose name begins with "sifter".
  - job_name: sifter
    file_sd_configs:
      - files:
          - /var/lib/sifter/results/targets/*.json
        refresh_interval: 10s

# To be paged, name your Alertmanager:
# alerting:
#   alertmanagers:
#     - static_configs:
#         - targets: ["127.0.0.1:9093"]
