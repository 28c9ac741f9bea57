# Model-written and model-labelled. Each request has the task graph that a model gives for it, what
# the nodes then answer, and what each node must receive and the user see.
- request: Classify a support ticket, then draft a reply to the customer
  sample: Order 8841 was charged twice.
  tasks:
    - {id: label, depends_on: [input], show: true, output: {format: label, options: [bug, billing]}}
    - {id: reply, depends_on: [input, label]}
  answers: {label: {value: billing}, reply: We will refund it.}
  receives: {label: [[Order 8841]], reply: [[Order 8841, billing]]}
  shows: {label-result: billing, reply-result: We will refund it.}
- request: For each review, judge its sentiment, and if it is negative draft an apology
  sample: "- Lovely lamp\r\n- It came broken\r\n- Broken again"
  tasks:
    - {id: mood, for_each: input, output: {format: label, options: [positive, negative]}}
    - {id: apology, for_each: input, depends_on: [input], when: {task: mood, value: negative}}
  answers: {mood: {if: roken, then: {value: negative}, else: {value: positive}}, apology: I'm sorry.}
  receives: {mood: [[Lovely], [came broken], [again]], apology: [[came broken], [again]]}
  never: {apology: Lovely}
  shows: {result: [I'm sorry., I'm sorry.]}
- request: Pull the vendor, total and paid state out of an invoice, and flag totals over 1000
  sample: Acme, 1,250.50 EUR, unpaid
  tasks:
    - id: facts
      show: true
      output:
        format: json
        fields: [{name: vendor}, {name: total, type: number}, {name: paid, type: boolean}, {name: due, optional: true}]
    - {id: flag, depends_on: [facts], when: {task: facts, field: total, test: above, value: "1000"}}
  answers: {facts: &facts {vendor: Acme, total: 1250.5, paid: false, due: null}, flag: Check Acme.}
  receives: {facts: [[unpaid]], flag: [['"total": 1250.5']]}
  shows: {facts-result: *facts, flag-result: Check Acme.}
- request: Compare a CV with a job advert, and write a cover letter
  sample: '{"cv": "Ten years of Go", "advert": "Rust wanted"}'
  tasks:
    - {id: cv, capabilities: [text-input]}
    - {id: advert, capabilities: [text-input]}
    - {id: gaps, depends_on: [cv, advert]}
    - {id: letter, depends_on: [cv, gaps]}
  answers: {gaps: No systems language but one, letter: Dear team}
  receives: {gaps: [[years of Go, Rust wanted]], letter: [[years of Go, No systems]]}
  never: {letter: Rust wanted}
  shows: {result: Dear team}
- request: Find the action items in a transcript, write a reminder for each, then one digest
  sample: Ann will book the room. Bo sends the slides.
  tasks:
    - {id: actions, output: {format: list, fields: [{name: owner}, {name: job}]}}
    - {id: reminder, for_each: actions, depends_on: [actions]}
    - {id: digest, depends_on: [reminder, input]}
  answers:
    actions: {items: [{owner: Ann, job: room}, {owner: Bo, job: slides}]}
    reminder: {if: Ann, then: Remember the room, else: Remember the slides}
    digest: Two jobs.
  receives:
    actions: [[Ann will]]
    reminder: [[Ann, room], [Bo, slides]]
    digest: [[Remember the room, Remember the slides, Ann will]]
  shows: {result: Two jobs.}
- request: Translate a message if it is not in English, otherwise fix its grammar, then give it a subject
  sample: Wo ist mein Paket?
  tasks:
    - {id: tongue, output: {format: label, options: [english, other]}}
    - {id: translate, depends_on: [input], when: {task: tongue, test: is_not, value: english}}
    - {id: correct, depends_on: [input], when: {task: tongue, value: english}}
    - {id: subject, depends_on: [translate, correct]}
  answers: {tongue: {value: other}, translate: "Where is my parcel?", subject: Parcel}
  receives: {tongue: [[Paket]], translate: [[Paket]], subject: [[my parcel]]}
  shows: {result: Parcel}
- request: Find the order number in a complaint, look that order up in the EU shop, and answer
  sample: Where is order 77?
  tasks:
    - {id: which, output: {format: json, fields: [{name: order, type: integer}]}}
    - id: look
      capabilities: [order-status]
      arguments: [{name: number, task: which, field: order}, {name: shop, value: eu}]
    - {id: answer, depends_on: [input, look]}
  answers: {which: {order: 77}, answer: It has shipped.}
  receives: {which: [[order 77]], answer: [[Where is, order 78 follows it in eu]]}
  shows: {result: It has shipped.}
- request: Explain a JSON config in plain English
  sample: '{"debug": true, "note": "{{prompt}}"}'
  tasks:
    - {id: explain, output: {format: text}}
    - {id: out, capabilities: [view-log], depends_on: [explain]}
  answers: {explain: Debugging is on.}
  receives: {explain: [['{"debug": true, "note": "{{prompt}}"}']]}
  never: {explain: JSON object}
  shows: {result: Debugging is on.}
- request: 고객 문의 메일 내용을 읽고 요약한 뒤 답장 초안을 작성해줘
  sample: 배송이 일주일째 오지 않습니다.
  tasks:
    - {id: 요약, depends_on: [input], show: true}
    - {id: 답장, depends_on: [input, 요약]}
  answers: {요약: 배송 지연, 답장: 죄송합니다.}
  receives: {요약: [[일주일째]], 답장: [[일주일째, 배송 지연, 결과만 답하세요]]}
  never: {답장: Reply}
  shows: {요약-result: 배송 지연, 답장-result: 죄송합니다.}
- request: 주제로 제목 두 개를 만들고 제목마다 도입부를 써줘
  sample: 도시 농업
  tasks:
    - {id: 제목, output: {format: list, count: 2}}
    - {id: 도입부, for_each: 제목, depends_on: [제목]}
  answers: {제목: {items: [옥상 텃밭, 베란다 상추]}, 도입부: {if: 옥상, then: 하늘 아래, else: 창가에서}}
  receives: {제목: [[도시 농업, 정확히 2개]], 도입부: [[옥상 텃밭], [베란다 상추]]}
  shows: {result: [하늘 아래, 창가에서]}
