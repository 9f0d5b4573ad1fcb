"""Latency, power and temperature."""
