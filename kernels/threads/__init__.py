"""Running a kernel on several threads."""
