"""The patterns that `choose-destinations` is made of."""
