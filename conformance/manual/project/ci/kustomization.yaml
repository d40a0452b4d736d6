resources: [release.yaml]
