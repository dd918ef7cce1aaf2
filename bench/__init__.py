"""Benchmarks Fourwire beside other tools; docs/performance.md gives the method."""
