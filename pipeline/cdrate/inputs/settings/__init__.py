"""Settings: reading TOML, and checking keys and values."""

from cdrate.inputs.settings.section import Section, SettingError, Tables, section_in, under
from cdrate.inputs.settings.values import Flag, Positive, Seed, one_of, real, show, whole, word
