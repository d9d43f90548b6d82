"""Candidate file formats."""
