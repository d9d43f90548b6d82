"""What a long-running command tells of itself: metrics, health and a log."""
