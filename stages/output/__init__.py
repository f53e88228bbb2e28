"""Stages that write results to files."""
