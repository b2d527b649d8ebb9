"""Steers a simulator to run a small share of its intervals in detail, and estimates the rest."""
