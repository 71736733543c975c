"""Replacing Carpool under real applications."""
