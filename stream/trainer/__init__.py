"""The trainer's runners: on Kafka, beside a server, and inside a replay."""
