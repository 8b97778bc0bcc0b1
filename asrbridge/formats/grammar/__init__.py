"""Grammar files: JSGF, Sphinx's FSG and Kaldi's `G.fst`."""
