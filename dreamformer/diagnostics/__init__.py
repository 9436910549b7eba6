"""What a trained run has and has not learnt, for finding out why it fails."""
