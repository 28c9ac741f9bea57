version: 1
owner: steadrun
scope: flow preflight, design and configure
description: Jobs of one step. Where no model breaks a request up, a match with a confidence of 0.8 or more stands for it.
templates:
  list:
    description: Several items, such as names, ideas or questions
    confidence: 0.85
    capabilities: [ai-generation]
    system_prompt: You come up with items that are varied, specific and to the point.
    sample: urban gardening
  extraction:
    description: Named facts taken out of a text
    confidence: 0.9
    capabilities: [ai-generation, structured-output]
    system_prompt: You extract facts from a text. Use only what it says, and invent nothing.
    sample: Mina Park (mina@example.com, 555-0142) ordered two lamps on 3 May for $84.
  summary:
    description: A shorter version of a text
    confidence: 0.85
    capabilities: [ai-generation]
    system_prompt: You summarise faithfully, and add nothing of your own.
    sample: &text >-
      The town opened its new library in May. Visits have doubled since, mostly in the evening,
      so the council will keep it open until nine and hire two more librarians.
  translation:
    description: A text in another language
    confidence: 0.85
    capabilities: [ai-generation]
    system_prompt: You translate accurately, and keep the tone of the original.
    sample: *text
  classification:
    description: A label for a text
    confidence: 0.8
    capabilities: [ai-generation]
    system_prompt: You label texts consistently.
    sample: The parcel came late, but the lamp is lovely.
  writing:
    description: One new or rewritten text
    confidence: 0.6
    capabilities: [ai-generation]
    system_prompt: You write clearly, and do exactly what is asked.
    sample: *text
  generic:
    description: Anything else
    confidence: 0
    capabilities: [ai-generation]
    system_prompt: You do exactly what is asked.
    sample: *text
