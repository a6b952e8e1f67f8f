"""Where pending actions wait, and in which order."""
