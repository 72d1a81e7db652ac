"""The ways of finding a best response, and what they share."""
