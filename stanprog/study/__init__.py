"""Study files, and releases of them."""
