"""How streams leave the process: the schemas of messages and archives, and the Kafka client."""
