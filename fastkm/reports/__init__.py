"""Findings laid out for people."""
