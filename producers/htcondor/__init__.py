"""The HTCondor bindings, and the worker processes that call them."""
