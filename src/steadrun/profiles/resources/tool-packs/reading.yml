version: 1
owner: steadrun
scope: built-in tools
description: Read the project, and change nothing.
tools: [code_search, code_read, code_outline, code_structure, meta]
