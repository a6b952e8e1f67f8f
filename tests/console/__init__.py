"""The console in Chromium, against real servers. It is a package so that its tests can share a browser."""
