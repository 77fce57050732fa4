"""What all kinds of model share whose rows follow each other in time."""
