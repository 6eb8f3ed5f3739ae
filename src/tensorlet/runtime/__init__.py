"""Settings, variables, plans and sessions."""
