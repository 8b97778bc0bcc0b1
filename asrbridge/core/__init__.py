"""The types that every layer shares, errors and file opening.

Scores are natural logs and times are seconds. Only `formats` knows other units.
"""
