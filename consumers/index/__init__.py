"""The `index` role: ads and events become documents."""
