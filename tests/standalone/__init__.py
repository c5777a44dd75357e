"""The model and the helpers that the tests of the command share."""
