"""Find damaged power-line and railway insulators in camera frames."""
