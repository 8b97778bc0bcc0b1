"""The only code that imports or starts an engine."""
