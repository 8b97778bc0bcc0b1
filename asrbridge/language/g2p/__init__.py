"""Grapheme-to-phoneme conversion: joint sequences, phrase-based translation and rules."""
