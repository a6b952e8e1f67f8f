"""Questions about the fleet as it will be once some of the running work has ended."""
