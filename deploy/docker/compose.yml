# CANDIDATES=/data/tonight GRAFANA_PASSWORD=... docker compose -f deploy/docker/compose.yml up -d --build
# Grafana is then at http://127.0.0.1:3000 (user admin), and Prometheus at http://127.0.0.1:9090.

x-sifter: &sifter
  build:
    context: ../..
    dockerfile: deploy/docker/Dockerfile
  environment:
    SIFTER_CONFIG: /etc/sifter/sifter.toml
    SIFTER_KAFKA_SERVERS: kafka:9092
    SIFTER_KAFKA_WAIT_S: inf
    SIFTER_METRICS_HOST: 0.0.0.0  # Within this file's own network: no service publishes a port.
    SIFTER_RESULTS_ARCHIVE_DAYS: ${ARCHIVE_DAYS:-30}  # The merger prunes the archive to these two limits.
    SIFTER_RESULTS_ARCHIVE_GB: ${ARCHIVE_GB:-500}
    SIFTER_LOG_FORMAT: json
    SIFTER_STATUS_SERVICES: producer:9641,scorer:9642,clusterer:9643,archiver:9645
  volumes:
    - state:/var/lib/sifter
    - ../sifter.toml:/etc/sifter/sifter.toml:ro
    - ${CANDIDATES:?set CANDIDATES to the absolute path of the folder to watch}:/data:ro
  depends_on: [kafka]
  init: true
  restart: unless-stopped
  stop_grace_period: 5m  # The merger writes its tables as it stops.
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

services:
  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_RETENTION_MINUTES: 525600
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes:
      - kafka:/var/lib/kafka/data
    restart: unless-stopped

  producer:
    <<: *sifter
    command: [sifter, produce, /data, --watch, --journal, /var/lib/sifter/journal.sqlite]
    healthcheck:
      test: [CMD, sifter, status, --check, --service, "127.0.0.1:9641"]

  scorer:  # More with --scale scorer=N.
    <<: *sifter
    command: [sifter, score]
    healthcheck:
      test: [CMD, sifter, status, --check, --service, "127.0.0.1:9642"]

  clusterer:
    <<: *sifter
    command: [mpiexec, -n, "${RANKS:-3}", sifter, cluster]
    shm_size: 1gb  # The ranks talk through shared memory.
    healthcheck:
      test: [CMD, sifter, status, --check, --service, "127.0.0.1:9643"]

  merger:
    <<: *sifter
    command: [sifter, merge, --out, /var/lib/sifter/results, --archive, /var/lib/sifter/archive]
    healthcheck:
      test: [CMD, sifter, status, --check, --service, "127.0.0.1:9644"]

  archiver:
    <<: *sifter
    command: [sifter, archive, /var/lib/sifter/archive]
    healthcheck:
      test: [CMD, sifter, status, --check, --service, "127.0.0.1:9645"]

  prometheus:
    image: prom/prometheus:v2.53.4
    command:
      - --config.file=/etc/prometheus/compose.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set GRAFANA_PASSWORD to a password for the user admin}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/sifter-dashboards/throughput.json
      SIFTER_PROMETHEUS_URL: http://prometheus:9090
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/sifter-dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  state:
  kafka:
  prometheus:
  grafana:
