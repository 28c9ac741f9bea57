version: 1
owner: steadrun
scope: presets
description: Writes, installs and verifies tools of its own.
prompt: toolsmith
tools: [tool, http, user, meta_output]
budget: {rounds: 40, seconds: 900}
