"""The one mixed model: its design, families, kernel, estimation and the eyes' posteriors."""
