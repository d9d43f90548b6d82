"""Networks, training and the shipped model bundle."""
