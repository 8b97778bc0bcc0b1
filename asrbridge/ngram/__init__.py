"""N-gram estimation, mixing, pruning and scoring."""
