"""Reading, checking, querying and building IR."""
