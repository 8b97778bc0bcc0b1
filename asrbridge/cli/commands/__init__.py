"""One module per command. `lm.py` defines `command`, which runs as `asrbridge lm`."""
