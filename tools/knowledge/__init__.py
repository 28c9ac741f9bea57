"""The `knowledge` and `evidence` tools: recipes, and the citations that they must rest on."""
