"""What a running server tells of itself: metrics, logs, and the caller's place in a distributed trace."""
