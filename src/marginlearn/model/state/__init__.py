"""The frozen records of a fitted model. Adding and removing give new ones."""
