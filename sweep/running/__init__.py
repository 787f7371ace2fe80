"""Running a study: the coordinator, its worker slots, and what they do."""
