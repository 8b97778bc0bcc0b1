"""Training of the network in `asrbridge.acoustic.diarization.network`. Needs PyTorch."""
