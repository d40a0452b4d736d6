//! Where work runs: as which platform on one machine, and on which of a cluster's nodes.

mod attempt;
mod machine;
mod node;
mod platforms;
mod sharing;

pub use self::attempt::{Claim, Surroundings, place};
pub use self::machine::Machine;
pub use self::node::Node;
pub use self::platforms::{confine, is_disabled, shared};
pub use self::sharing::{Sharer, claims_of, share};
