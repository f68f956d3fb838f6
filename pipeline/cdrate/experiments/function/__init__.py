"""Any function of the user's as a study."""
