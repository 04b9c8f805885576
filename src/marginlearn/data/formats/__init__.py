"""Turn a file, a folder or a Python object into a table of cells. One file a format."""
