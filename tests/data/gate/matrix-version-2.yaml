version: 2
reference: cpu
runs: made
devices:
  cpu: {on: local}
  single: {on: local, threads: 1, timeout: 300}
models:
  small: ../runs/small/model.bpte
  digits: {program: ../runs/cnn-fp32, single: ../runs/cnn-xnnpack, recorded: ../runs/cnn-vulkan}
  bare: {program: ../cases/bare/int8/model.pte, input: ../cases/bare/int8/inputs.npz}
  words: {program: ../cases/llm/fp32, prompt: [3, 9, 4], new-tokens: 3}
