version: 1
owner: steadrun
scope: knowledge
description: The insight pipeline for each dimension. Override this file to change the dimensions.
strategy:
  kind: fan_out
  agent: insight
  items:
    - {id: architecture, label: Architecture, prompt: "Topic: the layers, their boundaries, and which way dependencies point."}
    - {id: conventions, label: Conventions, prompt: "Topic: naming, layout and the idioms that the code keeps to."}
    - {id: data, label: Data, prompt: "Topic: the main types, how they are stored, and how data flows."}
    - {id: errors, label: Errors, prompt: "Topic: how failures are raised, handled and reported."}
    - {id: interfaces, label: Interfaces, prompt: "Topic: the public interfaces, configuration and extension points."}
    - {id: testing, label: Testing, prompt: "Topic: how the code is tested, and what a new test should look like."}
