apiVersion: 1

datasources:
  - name: Sifter's Prometheus
    uid: sifter-prometheus
    type: prometheus
    access: proxy
    url: $SIFTER_PROMETHEUS_URL  # From Grafana's environment, such as http://127.0.0.1:9090.
    jsonData:
      timeInterval: 10s
