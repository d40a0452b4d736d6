apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  params:
    - {name: a, value: 0x1F}
    - {name: b, value: 1_000}
    - {name: c, value: 1:30}
    - {name: d, value: 1e3}
    - {name: e, value: 0o17}
    - {name: f, value: 089}
    - {name: g, value: +1}
    - {name: h, value: .5}
    - {name: i, value: 12345678901234567890}
    - {name: j, value: -0}
    - {name: k, value: Off}
    - {name: l, value: !!str 010}
    - {name: m, value: 0.0000001}
    - {name: o, value: 0b11}
    - {name: p, value: 2001-12-14T21:59:43.10-05:00}
    - {name: q, value: !!binary aGk=}
    - {name: r, value: 1234567.0}
    - {name: s, value: 1234e56}
    - {name: t, value: 3.14159265358979}
  taskSpec:
    results: [{name: seen}]
    steps: [{name: a, image: registry.lab.test/tools:multi, script: "echo $(params.a) $(params.b) $(params.c) $(params.d) $(params.e) $(params.f) $(params.g) $(params.h) $(params.i) $(params.j) $(params.k) $(params.l) $(params.m) $(params.o) $(params.p) $(params.q) $(params.r) $(params.s) $(params.t) >$(results.seen.path)"}]
