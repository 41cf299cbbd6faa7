"""The settings, how they are loaded, and the credentials, TLS and addresses in them."""
