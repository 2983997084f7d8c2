"""In place, or a copy: the plan for each tensor. Only `annotations` changes IR."""
