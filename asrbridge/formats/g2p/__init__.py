"""G2P models, rule files and word lists."""
