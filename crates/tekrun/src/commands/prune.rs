//! `tekrun prune`.

use std::time::Duration;

use jiff::Timestamp;
use tekrun_engine::Run;
use tekrun_image::{Images, Inspector};
use tekrun_local::{Error, Home, Runtime, Store};
use tekrun_sandbox::Unavailable;

use super::cannot;
use crate::args::Place;
use crate::exit::{Failure, Result};
use crate::notice::Notice;
use crate::records::Remote;
use crate::term;
use crate::view::units::{bytes, count};

const DEFAULT_KEEP: usize = 10;
const DEFAULT_AGE: Duration = Duration::from_hours(7 * 24);

pub(super) fn prune(
    keep: Option<usize>,
    older_than: Option<Duration>,
    place: &Place,
) -> Result<()> {
    let (keep, age) = match (keep, older_than) {
        (None, None) => (DEFAULT_KEEP, DEFAULT_AGE),
        _ => (keep.unwrap_or(0), older_than.unwrap_or(Duration::ZERO)),
    };
    let before = Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN);
    if place.cluster {
        return on_cluster(&super::remote(place)?, keep, before);
    }
    let home = super::home()?;
    // The store's version is also that of the folders which have none.
    if let Err(newer @ Error::NewerFormat { .. }) = Store::open(&home) {
        return Err(newer.into());
    }
    // Files of a container's users can be removed only from inside the sandbox.
    let sandbox = Runtime::native().inspect_err(|cause| {
        if *cause != Unavailable::NotLinux && !home.daemons().exists() {
            let message = format!("files that other users of a container own may stay: {cause}");
            Notice::warning(message).help(cause.remedy()).print();
        }
    });
    // Each goes ahead though another fails. Runs come last, as their database needs free space.
    let images = images(&home, older_than.unwrap_or(DEFAULT_AGE));
    let copies = sandbox.map_or(Ok(()), |it| it.prune_layer_copies(&home));
    let daemons = daemons(&home, older_than.unwrap_or(DEFAULT_AGE));
    let runs = runs(&home, keep, before);
    Failure::join([images, copies.map_err(cannot("remove the copies of layers")), daemons, runs])
}

fn runs(home: &Home, keep: usize, before: Timestamp) -> Result<()> {
    let pruned = Store::prune(home, keep, before)?;
    report(pruned.runs, pruned.kept)?;
    // This needs room for a copy of the runs that stay, which a full disk may not have.
    if let Err(error) = Store::open(home).and_then(|store| store.compact()) {
        Notice::warning(format!("the run store keeps its size: {error}")).print();
    }
    Ok(())
}

fn on_cluster(remote: &Remote, keep: usize, before: Timestamp) -> Result<()> {
    let all = remote.list()?;
    let is_old =
        |run: &&Run| run.status().is_done() && run.status().ended().is_none_or(|it| it <= before);
    let old: Vec<&Run> = all.iter().skip(keep).filter(is_old).collect();
    old.iter().try_for_each(|run| remote.wait(remote.cluster.delete(run)))?;
    report(old.len(), all.len() - old.len())
}

fn report(removed: usize, kept: usize) -> Result<()> {
    term::print(&format!("removed {}, kept {kept}\n", count(removed, "run")))
}

fn images(home: &Home, unused_for: Duration) -> Result<()> {
    let mut pruned = tekrun_image::Pruned::default();
    if home.images().exists() {
        let options = tekrun_image::Options { offline: true, ..Default::default() };
        let pruning = async { Images::open(home.images(), options)?.prune(unused_for).await };
        pruned = super::executor()?.block_on(pruning).map_err(Error::from)?;
    }
    pruned.bytes += Inspector::new(&home.lookups(), Default::default()).prune(unused_for);
    pruned.bytes += tekrun_resolve::prune(&home.references(), unused_for);
    let (images, layers) = (count(pruned.images, "image"), count(pruned.layers, "layer"));
    term::print(&format!("removed {images} and {layers}, which freed {}\n", bytes(pruned.bytes)))
}

/// A daemon that is not running is no failure: what it holds is still known the next time.
fn daemons(home: &Home, unused_for: Duration) -> Result<()> {
    let pruned =
        super::executor()?.block_on(tekrun_local::prune_daemons(&home.daemons(), unused_for));
    let pruned = pruned.map_err(cannot("read what has been put into daemons"))?;
    for problem in &pruned.problems {
        let notice = Notice::warning(format!("what tekrun has put into a daemon stays: {problem}"));
        notice.help("prune again while the daemon is running").print();
    }
    match pruned.images {
        0 => Ok(()),
        images => {
            term::print(&format!("removed {} from Docker or Podman\n", count(images, "image")))
        }
    }
}
