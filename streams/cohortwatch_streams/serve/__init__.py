"""What a worker serves over HTTP: reports, the gate, metrics and probes."""
