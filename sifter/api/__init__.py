"""The Python interface. Its names are documented as `sifter.read_candidate`, `sifter.sift` and so on."""
