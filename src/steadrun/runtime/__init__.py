"""The Python API: agents, the runtime that carries their runs, and starting Ray."""
