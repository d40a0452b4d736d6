apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  podTemplate:
    hostAliases: [{ip: 127.0.0.9, hostnames: [one.test, two.test]}]
    dnsPolicy: None
    dnsConfig: {nameservers: [127.0.0.53], searches: [a.test, b.test], options: [{name: ndots, value: "2"}]}
  taskSpec:
    results: [{name: hosts}, {name: resolv}]
    steps:
      - name: look
        image: registry.lab.test/tools:multi
        script: |
          grep one.test /etc/hosts >$(results.hosts.path)
          sort /etc/resolv.conf >$(results.resolv.path)
