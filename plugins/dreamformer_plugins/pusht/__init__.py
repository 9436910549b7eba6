"""Push-T, in gym-pusht."""
