"""Kaldi files."""
