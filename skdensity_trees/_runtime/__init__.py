"""How work is compiled, spread over cores and reported, and how saved fields are read."""
