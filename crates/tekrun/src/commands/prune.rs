//! `tekrun prune`.

use std::time::Duration;

use jiff::Timestamp;
use tekrun_image::Images;
use tekrun_local::{Error, Home, Store};

use super::cannot;
use crate::args::Runtime;
use crate::exit::{Failure, Result};
use crate::notice::Notice;
use crate::term;
use crate::view::units::{bytes, count};

const DEFAULT_KEEP: usize = 10;
const DEFAULT_AGE: Duration = Duration::from_hours(7 * 24);

pub(super) fn prune(keep: Option<usize>, older_than: Option<Duration>) -> Result<()> {
    let home = super::home()?;
    // Files of a container's users can be removed only from inside the sandbox.
    let sandbox = super::enter(Runtime::Native).inspect_err(|cause| {
        let message = format!("files that other users of a container own may stay: {cause}");
        Notice::warning(message).help(cause.remedy()).print();
    });
    // Each goes ahead though another fails. Runs come last, as their database needs free space.
    let images = images(&home, older_than.unwrap_or(DEFAULT_AGE));
    let copies = sandbox.map_or(Ok(()), |it| it.prune_layer_copies(&home.layer_copies()));
    let runs = match (keep, older_than) {
        (None, None) => runs(&home, DEFAULT_KEEP, DEFAULT_AGE),
        _ => runs(&home, keep.unwrap_or(0), older_than.unwrap_or(Duration::ZERO)),
    };
    Failure::join([images, copies.map_err(cannot("remove the copies of layers")), runs])
}

fn runs(home: &Home, keep: usize, age: Duration) -> Result<()> {
    let before = Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN);
    let pruned = Store::prune(home, keep, before)?;
    term::print(&format!("removed {}, kept {}\n", count(pruned.runs, "run"), pruned.kept))
}

fn images(home: &Home, unused_for: Duration) -> Result<()> {
    let mut pruned = tekrun_image::Pruned::default();
    if home.images().exists() {
        let options = tekrun_image::Options { offline: true, ..Default::default() };
        let pruning = async { Images::open(home.images(), options)?.prune(unused_for).await };
        pruned = super::executor()?.block_on(pruning).map_err(Error::from)?;
    }
    let (images, layers) = (count(pruned.images, "image"), count(pruned.layers, "layer"));
    term::print(&format!("removed {images} and {layers}, which freed {}\n", bytes(pruned.bytes)))
}
