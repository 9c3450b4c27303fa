"""Files, folders, tables and messages: what the rest stands on."""
