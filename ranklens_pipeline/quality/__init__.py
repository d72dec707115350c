"""Great Expectations suites: the built-in limits, and users' own."""
