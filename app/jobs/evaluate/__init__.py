"""Measure models on labelled data."""
