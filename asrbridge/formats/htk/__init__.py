"""HTK files."""
