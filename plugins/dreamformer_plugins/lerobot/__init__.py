"""LeRobot's data sets."""
