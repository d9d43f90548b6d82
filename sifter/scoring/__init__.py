"""A trained model: its bundle of files, its networks, and the rule that turns its scores into verdicts."""
