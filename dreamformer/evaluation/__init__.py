"""Running a benchmark's episodes, their statistics and the report."""
