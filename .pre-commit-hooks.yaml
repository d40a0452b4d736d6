- id: tekrun-check
  name: tekrun check
  description: Finds the workloads and systemd units that cannot start. tekrun must be on PATH.
  language: system
  entry: tekrun check
  args: [.]
  # A finding may come of several files together, so the whole repository is checked.
  pass_filenames: false
  always_run: true
