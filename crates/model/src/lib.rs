//! Tekton's types, defaults and validation, and YAML with source positions.
