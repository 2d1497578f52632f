"""From C to a loaded library: the toolchain and the compile cache."""
