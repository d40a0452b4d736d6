//! Where work runs: as which platform on one machine, and on which of a cluster's nodes.

mod attempt;
mod loss;
mod machine;
mod node;
mod platforms;
mod sharing;

pub use self::attempt::{Claim, Surroundings, place};
pub use self::loss::{disruption, start_of};
pub use self::machine::Machine;
pub use self::node::{ARCHITECTURE, Node, OS};
pub use self::platforms::{confine, hosts, is_disabled, require_one_of, shared};
pub use self::sharing::{Sharer, claims_of, share};
