"""What a site says of its users and its prices: the accounts file, and the rates."""
