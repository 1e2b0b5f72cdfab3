"""The engines, reached by their own Python drivers."""
