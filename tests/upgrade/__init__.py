"""Data that each version of the formats has written, and the tests that it can still be read.

`story` writes a `fixture`, with a record of what its clients were promised. See docs/upgrade.md.
"""
