"""Clients of Kafka, Redis and Schema Registry, set up from the environment."""
