//! Removing old runs, with their logs and claims.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::database::Access;
use super::{Store, door};
use crate::{Error, Home};

/// What [`Store::prune`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pruned {
    /// How many top-level runs were removed.
    pub runs: usize,
    /// How many are left.
    pub kept: usize,
}

pub(crate) fn remove(folder: &Path) -> Result<(), Error> {
    tekrun_sandbox::remove_tree(folder).map_err(Error::at(folder))
}

impl Store {
    /// Removes the top-level runs that are not among the newest `keep` and last changed before
    /// `before`. Runs of a live process stay. This works on a disk too full for [`Store::open`].
    ///
    /// Claims may hold files of subordinate ids, so call this inside the sandbox's user namespace.
    pub fn prune(home: &Home, keep: usize, before: Timestamp) -> Result<Pruned, Error> {
        let store = match Self::open(home) {
            Err(Error::Store { .. }) => Self::open_with(home, Access::Exclusive),
            opened => opened,
        };
        store?.remove_old(keep, before)
    }

    fn remove_old(&self, keep: usize, before: Timestamp) -> Result<Pruned, Error> {
        // Orphans are not settled: that needs room, and would count as a change to them.
        let dead = self.dead_sessions()?;
        let mut old = Vec::new();
        let roots = self.database.roots()?;
        for root in roots.iter().skip(keep).filter(|root| root.changed <= before) {
            if !door::is_open(&self.home.sessions().join(&root.session))? {
                old.push(root);
            }
        }
        let mut staying = HashMap::<&str, usize>::new();
        roots.iter().for_each(|root| *staying.entry(&root.session).or_default() += 1);
        old.iter().for_each(|root| *staying.entry(&root.session).or_default() -= 1);

        // Files go first, so that an interruption leaves none without its run, and so that a full
        // disk has room for the database's own changes.
        for (session, folder) in dead {
            let is_needed = staying.get(&*session).is_some_and(|runs| *runs > 0);
            remove(&if is_needed { folder.join(crate::session::PODS) } else { folder })?;
        }
        for root in &old {
            for uid in self.database.family_uids(&root.uid)? {
                remove(&self.home.logs(&uid))?;
            }
        }
        old.iter().try_for_each(|root| self.database.delete_family(&root.uid))?;
        Ok(Pruned { runs: old.len(), kept: roots.len() - old.len() })
    }

    /// Held while a session has a folder but no door yet, and so looks dead.
    pub(crate) fn lock_sessions(&self) -> Result<File, Error> {
        let folder = self.home.sessions();
        crate::home::make_private(&folder)?;
        File::open(&folder).and_then(|it| it.lock().map(|()| it)).map_err(Error::at(&folder))
    }

    fn dead_sessions(&self) -> Result<Vec<(String, PathBuf)>, Error> {
        let (_lock, sessions) = (self.lock_sessions()?, self.home.sessions());
        let mut dead = Vec::new();
        for entry in fs::read_dir(&sessions).map_err(Error::at(&sessions))? {
            let entry = entry.map_err(Error::at(&sessions))?;
            if entry.path().is_dir() && !door::is_open(&entry.path())? {
                dead.push((entry.file_name().to_string_lossy().into_owned(), entry.path()));
            }
        }
        Ok(dead)
    }
}
