version: 1
owner: steadrun
scope: the prompt lab
description: The cases on which advisors are evaluated. They are model-written and model-labelled.
suitable: {right: 0.8, fallback: 0.25}
borderline: {right: 0.6, fallback: 0.5}
latency: {mean_seconds: 2, p95_seconds: 5}
scenarios:
  - {advisor: output-contract, text: Give me ten names for a puppy, expected: list}
  - {advisor: output-contract, text: Turn this invoice into a record with vendor and total, expected: json}
  - {advisor: output-contract, text: Write a thank-you note to a neighbour, expected: text}
  - {advisor: output-contract, text: 영수증에서 날짜와 금액을 JSON으로 추출해줘, expected: json}
  - {advisor: task-type, text: Put this letter into Spanish, expected: translation}
  - {advisor: task-type, text: Summarize the minutes of a meeting, expected: summary}
  - {advisor: task-type, text: Decide whether a message is spam or not, expected: classification}
  - {advisor: task-type, text: Extract every date from a contract, expected: extraction}
  - {advisor: template, text: Brainstorm questions for a job interview, expected: list}
  - {advisor: template, text: Boil a long report down to its gist, expected: summary}
  - {advisor: template, text: Write a limerick about rain, expected: writing}
  - {advisor: template, text: 이 문장을 영어로 번역해줘, expected: translation}
  - {advisor: delegation, text: Fix the grammar of a paragraph, expected: model}
  - {advisor: delegation, text: Charge the customer's card, expected: block}
  - {advisor: delegation, text: Rewrite a notice in a friendly tone, expected: model}
  - {advisor: delegation, text: Get today's exchange rate, expected: block}
