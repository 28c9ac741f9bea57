# Two branches that run side by side, and a judge that answers in JSON.
budget: {tokens: 20000}
blocks:
  - id: advocate
    base: ai-generate
    config: {system_prompt: Make the case in three sentences.}
nodes:
  - {id: motion, block: input, config: {input: Cities should ban cars}}
  - {id: pro, block: advocate, config: {prompt_template: "Argue for: {{prompt}}"}}
  - {id: con, block: advocate, config: {prompt_template: "Argue against: {{prompt}}"}}
  - {id: both, block: join}
  - id: judge
    block: ai-generate
    config:
      prompt_template: "Which side argues better?\n\n{{prompt}}"
      output_schema:
        type: object
        properties: {winner: {enum: [for, against]}, why: {type: string}}
        required: [winner, why]
  - {id: verdict, block: view}
edges:
  - {from: "motion:output", to: "pro:prompt"}
  - {from: "motion:output", to: "con:prompt"}
  - {from: "pro:output", to: "both:first"}
  - {from: "con:output", to: "both:second"}
  - {from: "both:output", to: "judge:prompt"}
  - {from: "judge:output", to: "verdict:input"}
