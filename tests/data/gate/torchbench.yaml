metadata: {score_version: v3, platform: example, devices: [cuda]}
cuda:
  - {model: a, test: eval, median_latency: '100', max_delta: '0.01', stable: true}
  - {model: b, test: eval, median_latency: '50', max_delta: '0.01', stable: true}
  - {model: c, test: eval, median_latency: '20', max_delta: '0.01', stable: true}
  - {model: d, test: eval, median_latency: '10', max_delta: '0.01', stable: true}
  - {model: e, test: eval, median_latency: '5', max_delta: '0.01', stable: false}
