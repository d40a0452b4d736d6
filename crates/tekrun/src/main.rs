//! Runs Tekton pipelines without a cluster.

fn main() {}
