version: 1
owner: steadrun
scope: flow preflight, design and configure
description: How a request is read when no model advises. Patterns are regular expressions, in any letter case.

# From a request to its clauses.
preamble: >-
  ^(?:(?:please|first,?|also|can you|could you|i (?:want|need|would like)(?: you)? to|every \w+,?|(?:build|make|create|design|i (?:want|need))(?: me)? an? (?:work)?flow (?:that|to|which)(?: will)?)\s+)+
then: >-
  [,.;]? (?:and )?(?:then|after that|afterwards|finally),? |(?<=[한은든쓴린]) (?:다음|뒤|후)에?,? |[,.]? 그 ?다음에?,?\s
also: >-
  (?:,? and |[,.;] (?:and )?)(?:also )?(?=(?:(?:summari[sz]e|translate|extract|classif(?:y|ie)|categori[sz]e|rewrite|write|generate|create|suggest|propose|brainstorm|explain|describe|compare|combine|merge|join|pick|choose|shorten|expand|proofread|critique|analy[sz]e|convert|read|fetch|download|send|save|upload|publish|delete|wait|respond|give|make|find|tell|ask|notify|turn)s?\b|(?:answer|repl(?:y|ie))s?$|(?:answer|repl(?:y|ie)|draft|list|count|rank|rate|review|check|search|post|tweet|store|forward|e-?mail|text|book|order|buy|pay|call|schedule|add|put|get)s? (?:it|its|them|their|the|an?|my|me|to|each|all|both|some|several|repl(?:y|ies)|answers|\d+|two|three|four|five|ten)\b))|(?<=하고|읽고|쓰고|들고|받고|찾고|내고),?\s
# Words that are no step, and clauses that only name the input.
asides: ',? (?:and, separately|in parallel|separately|at the same time|side by side)(?=[,.;]| and |$)'
names_input: ^(?:takes?|given|accepts?|receives?|starts? (?:with|from)) (?:an?|the|some) [\w' -]{1,40}$
# One verb with two objects. They are two branches if a later clause joins them.
pairs:
  - ^(?P<head>.+ )(?P<first>(?:into|to|in|for|as) .+?) and (?P<second>(?:into|to|in|for|as) .+)(?P<tail>)$
  - ^(?P<head>.+ (?:into|to|in) )(?P<first>\w+) and (?P<second>\w+)(?P<tail>)$
  - ^(?P<head>\w+ )(?P<first>.+?) and (?P<second>.+)(?P<tail> (?:for|of|about|from|on) (?:an?|the|this|it)\b.*)$
  - ^(?P<head>\w+ )(?P<first>.+?) and (?P<second>.+)(?P<tail>)$
refers_back: \b(?:it|them|each|those|these|that one|the (?:results?|summary|translation|list|draft|output|answer|best|first))\b|^(?:reply|answer|respond)s?$|[가-힣]
joins: ^(?:combine|merge|join|compare)|\bboth\b|\bthe two\b|합치|합쳐|결합|비교
plain_join: '^(?:combine|merge|join)s?(?: (?:them|both|the|two|all|results?|outputs?|together))*$|^(?:둘을|결과를|두 결과를)? ?(?:합치|합쳐|결합)\S*(?: 줘| 주세요)?$'
waits: ^(?:wait|pause)|기다
sample:
  - '(?s)(?P<before>\b(?:this|following|the text)(?: \w+){0,3}|다음[^:]{0,60}):\s+(?P<sample>.+)'
  - (?P<before>\b(?:for|about|on|from|of|in|keyword|topic|text|summari[sz]e|translate|classify|rewrite)) ["“](?P<sample>[^"”]+)["”]

# What a clause asks for. The first type that matches counts.
task_types:
  extraction: \bextract|\bpull out\b|\bparse|추출
  translation: \btranslat|번역
  summary: \bsummari[sz]|\bsum up\b|요약
  classification: \bclassif|\bcategori[sz]|\bsentiment\b|분류
  list: ^(?:list|brainstorm)|\blist of\b|목록|나열
  writing: ^(?:write|draft|rewrite|compose|generate|create|suggest|propose|give|make|explain|describe|answer|repl|respond|shorten|expand|proofread|critique|compare|combine|merge|pick|choose|rank|review|analy[sz]|convert|tell)|작성|써|쓰|만들|생성|답장|설명|비교|추천
wants_json: >-
  \b(?:as|in|into|to|returns?|outputs?|gives?|produces?|generates?|writes?|creates?) (?:an? |valid |structured )*json\b|(?:json|제이슨) ?(?:으로|로|형식|형태)
fields:
  - \b(?:fields?|keys?):? (?P<fields>.+)
  - \b(?:extract|pull out|parse)s? (?P<fields>.+?) (?:from|out of|as|into)\b
  - "에서 (?P<fields>.+?)[을를] "
field_separator: ',? and |, ?|[과와] '
not_a_field: ^(?:json|data|information|info|details|fields|structured data|everything|정보|데이터)$
field_types:
  boolean: ^(?:is|has)_|여부$
  integer: (?:^|_)(?:age|count|quantity|year)$|^number_of_|^(?:나이|수량|연도)$
  number: (?:^|_)(?:price|amount|total|cost|score|rating)$|^(?:가격|금액|합계|점수)$
numbers: {two: 2, three: 3, four: 4, five: 5, six: 6, seven: 7, eight: 8, nine: 9, ten: 10, eleven: 11, twelve: 12, fifteen: 15, twenty: 20, dozen: 12, several: 5, 두: 2, 세: 3, 네: 4, 다섯: 5, 여섯: 6, 일곱: 7, 여덟: 8, 아홉: 9, 열: 10, 여러: 5}
# What follows a number that counts results, and is no length or time.
counts: >-
  \s?(?:개|가지)| (?!(?:\w+ )?(?:words?|sentences?|characters?|paragraphs?|lines?|ms|secs|mins|seconds?|minutes?|hours?|days?|weeks?|months?|years?|results?|outputs?)\b)(?:(?!(?:for|of|in|to|about)\b)[a-z-]+ ){0,3}[a-z-]+s\b
not_counted_after: \b(?:for|of|from|about|between|these|those|with|compare|combine|merge|the) $

# Work that reaches outside the flow, which a model alone cannot do.
reads: ^(?:read|check|fetch|get|open|search|scan|monitor|watch|download|retrieve|load|query|scrape|crawl|browse|look up|find|transcribe)|읽|확인|가져|검색|조회
owned: (?<!for )(?<!about )(?<!to )(?<!on )\b(?:my|our|today's|latest|unread|incoming|current) (?:\w+ )?$|(?:^| )(?:내|오늘|최신) ?이?$
composes: ^(?:repl|answer|respond)|답장|회신
resources:
  email: {noun: '\b(?:e-?mails?(?! address)|g?mail|inbox|mailbox)\b|메일', writes: '^(?:send|repl|answer|respond|forward|e-?mail)|보내|답장|회신|전송', write: send}
  message: {noun: '\b(?:slack|discord|telegram|whatsapp|sms|text (?:message|me|it)|twitter|tweet)|슬랙|문자|카톡', writes: '^(?:send|post|notify|tweet|repl|answer|respond|text)|보내|올려|전송', write: send}
  calendar: {noun: '\b(?:calendar|meetings?(?! notes)|appointments?)\b|캘린더|일정', writes: '^(?:add|schedule|book|put|cancel|move)|등록|추가|예약'}
  database: {noun: '\b(?:databases?|db|crm|spreadsheets?)\b|데이터베이스', writes: '^(?:save|store|insert|update|add|put|delete)|^write.* (?:in)?to |저장'}
  file: {noun: '\b(?:files?|folders?|disk|pdfs?)\b|\w\.(?:txt|csv|pdf|md|json)\b|파일', writes: '^(?:save|store|export|delete|rename|move)|^write.* (?:in)?to |저장'}
  weather: {noun: '\b(?:weather|forecast)\b|날씨'}
  web: {noun: '\b(?:web|websites?|internet|online|news|urls?|stock prices?)\b|https?://|웹|뉴스', always: 'https?://', writes: '^(?:publish|upload|post)|게시'}
  image: {noun: '\b(?:images?|pictures?|photos?|logos?)\b|이미지|그림|사진', writes: '^(?:draw|paint|resize|crop)|^(?:generate|create|make)s? (?:(?!for|of|about)\w+ ){0,2}(?:image|picture|photo|logo)s?(?: of| for|$)|그려', write: generate}
  audio: {noun: '\b(?:audio|recordings?|voice ?mails?|podcasts?)\b|음성|녹음'}
# Other such work. Its capability is named after the verb and its object.
acts: >-
  ^(?P<verb>send|post|publish|upload|download|fetch|scrape|save|store|delete|book|buy|order(?! these| them| the (?:words|items|list))|pay|refund|charge|transfer|call|notify|deploy|restart|install|run|execute|print|play|schedule|turn o(?:n|ff)|switch o(?:n|ff)|lock|unlock|look up)s?\b(?: (?:an?|the|my|our|all|some|me|it|them|to|in|on))*(?: (?P<object>[^\W\d]+))?|(?P<korean>결제|예약|주문|송금|배포|삭제|전송)(?:해|하)
text_work: text|writ|generat|summar|translat|extract|classif|analy|reason|format|brainstorm|edit|rank

# Configuring and judging.
formats:
  text: Reply with the result alone.
  list: Reply with a numbered list, one item on each line, and nothing else.
  json: Reply with one JSON object, and nothing else.
count: Give exactly {count} items.
languages:
  '[가-힣]':
    formats:
      text: 결과만 답하세요.
      list: 한 줄에 하나씩 번호를 붙인 목록만 답하세요.
      json: JSON 객체 하나만 답하세요.
    count: 정확히 {count}개를 제시하세요.
    input: 입력
notes:
  system-input: Standing instructions belong in the system port, so that the prompt can vary.
  prompt-input: The input is a sample, which `--input` replaces.
  ai-generation: A model needs its task, the form of the answer and a place for its input.
  buffer: The wait is the one that the request names, or none.
  view: A view shows its input as it is, and needs no config.
checks:
  - forbid: '\{\{\s*\w+\s*\}\}'
    note: Leave no placeholder in the result.
  - forbid: ^(?:i'?m sorry|i can(?:no|')t|as an ai)
    note: Do the task with what is given, without apology.
