"""The tool contract: what a tool is, how it is described to a model and how it is run."""
