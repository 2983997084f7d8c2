"""The first stage rewrites tensor programs so that their plan needs fewer copies."""
