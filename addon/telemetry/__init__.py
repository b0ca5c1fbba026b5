"""What is recorded about requests: the log line, usage and metrics."""
