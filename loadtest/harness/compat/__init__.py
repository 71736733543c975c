"""Checks of Carpool against software that was not written for it."""
