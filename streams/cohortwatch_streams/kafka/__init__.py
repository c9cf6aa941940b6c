"""Kafka as the worker needs it. Every use of a private name of aiokafka or Faust is in this folder."""
