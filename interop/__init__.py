"""Real servers and peers for the tests and benchmarks, installed on first use."""
