apiVersion: 1

providers:
  - name: sifter
    folder: Pulsar sifter
    type: file
    options:
      path: /etc/grafana/sifter-dashboards
