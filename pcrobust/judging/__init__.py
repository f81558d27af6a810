"""The referee: from an attack's output to one record per cloud."""
