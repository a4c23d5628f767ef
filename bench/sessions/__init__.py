"""A session as it is stored: the record, its folder, and the code and machine behind it."""
