"""Write and read an archive of JSON and arrays, and let edits of one file take turns."""
