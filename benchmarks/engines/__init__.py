"""Events per CPU-second of the worker and of other stream engines, from Kafka to final counts."""
