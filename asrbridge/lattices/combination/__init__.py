"""System combination: of translations, of timed transcripts, and of lattices."""
