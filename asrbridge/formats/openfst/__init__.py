"""OpenFst files, whose layout Kaldi's lattices share."""
