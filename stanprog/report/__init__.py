"""Results to HTML and figures. No statistics."""
