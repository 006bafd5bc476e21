"""Chains, MRPs and MDPs, each a table of outcomes."""
