# steadrun flow run examples/flows/river.yml --model fake --input topic="Name a lake"
nodes:
  - {id: topic, block: input, config: {input: Name a river}}
  - {id: write, block: ai-generate}
  - {id: show, block: view}
edges:
  - {from: "topic:output", to: "write:prompt"}
  - {from: "write:output", to: "show:input"}
