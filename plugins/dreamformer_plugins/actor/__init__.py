"""What every agent shares: goals, plans, demonstrations, action heads and the one policy."""
