"""`slots` and `fit`: what a pool offers."""
