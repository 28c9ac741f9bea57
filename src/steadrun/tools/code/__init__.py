"""`code`: searching, reading and changing the files of the project."""
