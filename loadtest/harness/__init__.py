"""Load and compatibility tests that drive the built jar from outside."""
