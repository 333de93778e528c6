"""Makes a winning policy shorter, for as long as it scores as well."""
