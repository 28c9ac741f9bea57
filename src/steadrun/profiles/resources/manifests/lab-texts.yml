version: 1
owner: steadrun
scope: the prompt lab
description: All that the lab says, by language.
languages:
  en:
    name: English
    language: Language
    mode: Mode
    mode.run: Run a skill, and improve its prompt
    mode.evaluate: Evaluate the advisors
    provider: Provider
    provider.fake: A mock, which needs no key
    model: Main model
    lite_model: Lite model
    skill: Skill
    skill.flow-preflight-validator: Check whether a job can be built
    skill.flow-designer: Design a flow and try it
    skill.node-config-designer: Configure the nodes of a draft
    requirement: Requirement
    choose: Choose
    keys: Arrow keys or a number, then Enter
    invalid: "Type a number from 1 to {last}, or a name."
    approve: "The sample would call {call}. Allow it?"
    feedback: Your feedback (Enter for none)
    again: Run again with this prompt?
    assessment: "Assessment: {status}"
    proposed: "Proposed block: {block}"
    review: Self-review
    strengths: Strengths
    weaknesses: Weaknesses
    improvements: Improvements
    next_prompt: Next prompt
    usage_notes: Usage notes
    saved: "Artifacts: {folder}"
    warning: "warning: {what}"
    stopped: "Stopped: {why}"
    carry_on: "Once it is decided: {command}"
    verdict: "Verdict: {verdict}"
    review.summary: "{skill} ended as {status}, and its assessment is {assessment}."
    strength.feasible: Every task has a block.
    strength.designed: The flow is valid, and ran to its end on the sample.
    strength.configured: The flow has all the config that it needs.
    focus: Keep the result's form explicit.
    prompt.title: "Next run: {requirement}"
    prompt.requirement: "Requirement: {requirement}"
    prompt.focus: "Focus: {focus}"
    prompt.feedback: "The user's feedback, which comes first: {feedback}"
    prompt.usage: Give this file to `steadrun lab --last --prompt FILE`.
    weakness.run_failed: The run failed.
    weakness.no_success: The run reported no success.
    weakness.missing_capabilities: Some capabilities have no block.
    weakness.generic_template: A step was not understood, and got a generic template.
    weakness.mock_model: The model was a mock, so nothing shows how a real one would do.
    weakness.rules_only: The model gave no task graph, so the rules read the request.
    weakness.unreviewed: No model has read what the flow gives on a sample.
    weakness.synthetic_sample: The sample input was invented.
    weakness.json_not_enabled: JSON was asked for, but the flow gives text.
    weakness.json_without_schema: JSON was asked for, but has no schema.
    weakness.text_became_json: Plain text was asked for, but the flow gives JSON.
    weakness.reconstructed_snapshots: The design recorded no changes, so its snapshot comes from its result.
    improvement.run_failed: Put right the error in diagnostics.ndjson.
    improvement.no_success: State the number and the form of the results outright.
    improvement.missing_capabilities: Register the proposed blocks with --blocks.
    improvement.generic_template: Begin each step with a plain verb.
    improvement.mock_model: Run it on a real model.
    improvement.rules_only: Use a model that can answer in JSON.
    improvement.unreviewed: Design it, with a model that can answer in JSON.
    improvement.synthetic_sample: Give a real input with --sample.
    improvement.json_not_enabled: Say which step gives JSON.
    improvement.json_without_schema: Name the fields of the JSON.
    improvement.text_became_json: Say that the result is plain text.
  ko:
    name: 한국어
    language: 언어
    mode: 모드
    mode.run: 스킬을 실행하고 프롬프트 개선
    mode.evaluate: 어드바이저 평가
    provider: 제공자
    provider.fake: 키가 필요 없는 모의 모델
    model: 주 모델
    lite_model: 경량 모델
    skill: 스킬
    skill.flow-preflight-validator: 작업을 만들 수 있는지 점검
    skill.flow-designer: 플로를 설계하고 시험 실행
    skill.node-config-designer: 초안의 노드 설정
    requirement: 요구 사항
    choose: 선택
    keys: 화살표 키나 번호로 고른 뒤 Enter
    invalid: "1부터 {last}까지의 번호나 이름을 입력하세요."
    approve: "샘플 실행이 {call} 호출을 요청합니다. 허용할까요?"
    feedback: 피드백 (없으면 Enter)
    again: 이 프롬프트로 다시 실행할까요?
    assessment: "평가: {status}"
    proposed: "제안 블록: {block}"
    review: 자체 검토
    strengths: 강점
    weaknesses: 약점
    improvements: 개선점
    next_prompt: 다음 프롬프트
    usage_notes: 사용 방법
    saved: "산출물: {folder}"
    warning: "경고: {what}"
    stopped: "중단됨: {why}"
    carry_on: "결정한 뒤 실행하세요: {command}"
    verdict: "판정: {verdict}"
    review.summary: "{skill} 실행은 {status} 상태로 끝났고, 평가는 {assessment}입니다."
    strength.feasible: 모든 작업에 맞는 블록이 있습니다.
    strength.designed: 플로가 유효하며 샘플로 끝까지 실행되었습니다.
    strength.configured: 플로에 필요한 설정이 모두 채워졌습니다.
    focus: 결과의 형식을 분명히 밝히세요.
    prompt.title: "다음 실행: {requirement}"
    prompt.requirement: "요구 사항: {requirement}"
    prompt.focus: "중점: {focus}"
    prompt.feedback: "가장 먼저 반영할 사용자 피드백: {feedback}"
    prompt.usage: 이 파일을 `steadrun lab --last --prompt FILE`에 넘기세요.
    weakness.run_failed: 실행이 실패했습니다.
    weakness.no_success: 실행이 성공을 보고하지 않았습니다.
    weakness.missing_capabilities: 블록이 없는 기능이 있습니다.
    weakness.generic_template: 이해하지 못한 단계에 범용 템플릿을 사용했습니다.
    weakness.mock_model: 모의 모델을 사용했으므로 실제 모델의 결과는 알 수 없습니다.
    weakness.rules_only: 모델이 작업 그래프를 내지 않아 규칙으로 요청을 해석했습니다.
    weakness.unreviewed: 샘플 실행 결과를 읽고 판단한 모델이 없습니다.
    weakness.synthetic_sample: 샘플 입력을 임의로 만들었습니다.
    weakness.json_not_enabled: JSON을 요청했지만 플로는 텍스트를 출력합니다.
    weakness.json_without_schema: JSON을 요청했지만 스키마가 없습니다.
    weakness.text_became_json: 일반 텍스트를 요청했지만 플로는 JSON을 출력합니다.
    weakness.reconstructed_snapshots: 기록된 변경이 없어 스냅샷을 결과에서 복원했습니다.
    improvement.run_failed: diagnostics.ndjson에 기록된 오류를 해결하세요.
    improvement.no_success: 결과의 개수와 형식을 명시하세요.
    improvement.missing_capabilities: 제안된 블록을 --blocks로 등록하세요.
    improvement.generic_template: 각 단계를 명확한 동사로 표현하세요.
    improvement.mock_model: 실제 모델로 실행하세요.
    improvement.rules_only: JSON으로 답할 수 있는 모델을 사용하세요.
    improvement.unreviewed: JSON으로 답할 수 있는 모델로 플로를 설계하세요.
    improvement.synthetic_sample: --sample로 실제 입력을 제공하세요.
    improvement.json_not_enabled: 어느 단계가 JSON을 출력하는지 밝히세요.
    improvement.json_without_schema: JSON의 필드 이름을 밝히세요.
    improvement.text_became_json: 결과가 일반 텍스트임을 밝히세요.
