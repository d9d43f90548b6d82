"""The Kafka and MPI services."""
