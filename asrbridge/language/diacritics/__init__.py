"""Restore diacritics, after Cucu et al., "Enhancing ASR for Romanian" (2011), §2 and §3.3."""
