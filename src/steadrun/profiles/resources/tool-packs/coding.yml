version: 1
owner: steadrun
scope: built-in tools
description: Read and write the project, and run commands in it.
tools: [code, terminal, meta]
