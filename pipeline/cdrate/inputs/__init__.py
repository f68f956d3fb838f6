"""What users hand in: settings, TOML, their own code and their data files."""
