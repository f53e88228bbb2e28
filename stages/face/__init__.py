"""Stages that find, follow and describe faces."""
