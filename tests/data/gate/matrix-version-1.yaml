version: 1
reference: cpu
tolerance: {atol: 0.001}
devices:
  gpu: {tags: [vulkan], time-unit: ns}
  npu: {command: [./run-on-board, "{model}", "{capture}"], timeout: 300}
models:
  digits: {cpu: ../runs/cnn-fp32, gpu: ../runs/cnn-vulkan, npu: ../runs/cnn-int8, half: ../runs/cnn-fp16, phone: ../faults/01}
  words: {cpu: ../runs/gpt-fp32, gpu: ../runs/gpt-tanh-gelu, half: ../runs/gpt-fp16}
rules:
  # Comments and anchors are fine.
  - &known {device: npu, action: expect-fail, reason: "not calibrated yet"}
  - {device: half, action: tolerance, atol: 0.1, rtol: 0.01, reason: "float16 rounding"}
  - {<<: *known, device: none, op: "*softmax*", dtype: float16, reason: "stale"}
  - model: words
    tag: vulkan
    action: skip
    reason: driver bug
    link: https://example.org/42
