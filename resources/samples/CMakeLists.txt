# The sample models, written by the project's own code at build time.
