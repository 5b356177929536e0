"""The process around the loop: its sources, its election and its endpoints."""
