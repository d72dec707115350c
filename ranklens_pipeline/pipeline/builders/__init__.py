"""One function for each table: it reads its inputs, calls the library and returns a result."""
