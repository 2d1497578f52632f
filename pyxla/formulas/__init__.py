"""Operations spelled in simpler ones, for every backend alike: the interpreter runs these too."""
