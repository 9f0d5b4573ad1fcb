"""The work list as HTML, GeoJSON, KML and CSV."""
