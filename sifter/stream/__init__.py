"""The forms in which candidates travel between the stages: batches, and chunks of a stream's units."""
