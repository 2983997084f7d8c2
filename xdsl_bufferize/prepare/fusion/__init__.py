"""Computing the elements of a tensor where they are read, instead of storing them."""
