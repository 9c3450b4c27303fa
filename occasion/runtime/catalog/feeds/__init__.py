"""A shop's export, or a folder of photos, as a list of products."""
