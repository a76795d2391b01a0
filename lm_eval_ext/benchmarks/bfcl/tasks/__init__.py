"""One task class for each way of running and scoring a category."""
