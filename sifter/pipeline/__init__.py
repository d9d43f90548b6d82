"""The stages and the code that joins them, which the embedded run and the Kafka services share."""
