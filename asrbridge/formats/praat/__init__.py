"""Praat files."""
