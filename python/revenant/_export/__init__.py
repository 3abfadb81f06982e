"""Captures a PyTorch module. docs/architecture.md describes the parts, and driver.py runs them."""
