"""Everything in cohortwatch that moves data: files, Kafka, Redis, HTTP and the command line."""
