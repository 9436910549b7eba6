"""A look-alike of CALVIN's simulator that needs no download and no OpenGL."""
