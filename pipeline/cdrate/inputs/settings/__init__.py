"""Settings: reading TOML, and checking keys and values."""
