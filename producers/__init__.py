"""Where candidates come from, and the producer service that sends them to Kafka."""
