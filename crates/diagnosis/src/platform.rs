//! Operating system and processor, as OCI images name them.

use serde::{Deserialize, Serialize};

/// What an image is built for, or what a machine runs: `linux/arm64`, `linux/arm/v7`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Platform {
    /// The operating system, in Go's words.
    pub os: String,
    /// The processor, in Go's words.
    pub architecture: String,
    /// The processor's generation, where it matters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
}
