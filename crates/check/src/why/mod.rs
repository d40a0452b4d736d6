//! Explains work that has already failed. It only reads.

mod exit;
mod owner;
mod pod;
mod pull;
mod target;
mod world;

use std::path::Path;

pub use self::target::Target;
use self::world::{World, family_of, owns};
use crate::credentials::Credentials;
use crate::load::Object;
use crate::lookups::Lookups;
use crate::rules::Context;
use crate::text::may_be_secret;
use crate::{Cluster, Error, Registries};

const MAX_EVIDENCE_BYTES: usize = 1000;

/// What became of one container, one pod, or an object that has none.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explanation {
    /// The way from the outermost owner to what failed.
    pub path: Vec<String>,
    /// What is known.
    pub verdict: Verdict,
    /// What was seen, one fact each.
    pub evidence: Vec<String>,
}

/// How much is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Nothing has failed.
    Sound,
    /// The one cause.
    Cause {
        /// What is wrong.
        problem: String,
        /// What to do.
        remedy: String,
    },
    /// The program started, and ended with this code.
    Exited(i32),
    /// Something has failed, and nothing shows why.
    Unknown,
}

impl Verdict {
    fn cause(problem: impl ToString, remedy: impl Into<String>) -> Self {
        Self::Cause { problem: problem.to_string(), remedy: remedy.into() }
    }
}

impl Explanation {
    fn new(verdict: Verdict) -> Self {
        Self { path: Vec::new(), verdict, evidence: Vec::new() }
    }

    fn seen(mut self, fact: impl AsRef<str>) -> Self {
        self.evidence.push(guarded(fact.as_ref()));
        self
    }
}

/// Words that are in part another program's, on one line, and cut off where a password may start.
fn guarded(words: &str) -> String {
    let mut shown = String::new();
    for word in words.split_whitespace() {
        // A node that is refused a token says so.
        let is_remark = ["token:", "credentials"].contains(&word);
        if (may_be_secret(word) && !is_remark) || shown.len() > MAX_EVIDENCE_BYTES {
            return shown + "...";
        }
        shown.extend([word, " "]);
    }
    shown.trim_end().to_owned()
}

/// Explains an object in a cluster's namespace.
///
/// # Errors
///
/// If there is no such object, or the cluster does not answer.
pub async fn live(
    cluster: &dyn Cluster,
    target: &Target,
    registries: Registries,
) -> Result<Vec<Explanation>, Error> {
    let (world, namespace) = (World::Live(cluster), cluster.namespace());
    let found =
        world.get(target.kind, Some(namespace), &target.name).await.map_err(Error::Unavailable)?;
    let absent = || {
        Error::Usage(format!(
            "there is no {} `{}` in the namespace `{namespace}`",
            target.kind.1, target.name
        ))
    };
    explain(&world, &[found.ok_or_else(absent)?], registries).await
}

/// Explains the objects that `kubectl get -o yaml` has saved: the one named, or else each that no
/// other there owns.
///
/// # Errors
///
/// If the file cannot be read, or holds no such object.
pub async fn saved(
    file: &Path,
    target: Option<&Target>,
    registries: Registries,
) -> Result<Vec<Explanation>, Error> {
    let world = World::saved(file)?;
    let all = world.objects();
    let is_wanted = |it: &&Object| match (family_of(it), target) {
        (Some((kind, _)), Some(target)) => kind == target.kind && it.name() == target.name,
        (Some(_), None) => !all.iter().any(|owner| family_of(owner).is_some() && owns(owner, it)),
        (None, _) => false,
    };
    let roots: Vec<Object> = all.iter().filter(is_wanted).cloned().collect();
    if roots.is_empty() {
        let wanted = target.map_or("pod, nor anything that makes one".to_owned(), |it| {
            format!("{} `{}`", it.kind.1, it.name)
        });
        return Err(Error::Usage(format!(
            "{} holds no {wanted}; save it with `kubectl get -o yaml`",
            file.display()
        )));
    }
    explain(&world, &roots, registries).await
}

async fn explain(
    world: &World<'_>,
    roots: &[Object],
    registries: Registries,
) -> Result<Vec<Explanation>, Error> {
    let lookups = Lookups::new(&registries.cache, registries.offline, registries.logins);
    let inquiry = Inquiry {
        world,
        context: Context::new(&lookups, Credentials::new(world.objects(), world.cluster())),
    };
    let mut all: Vec<Explanation> = Vec::new();
    for root in roots {
        let mut line = world.owners(root).await;
        line.push(root.clone());
        let mut found = inquiry.explain(&line).await.map_err(Error::Unavailable)?;
        if found.is_empty() {
            found.push(Explanation { path: titles(&line), ..Explanation::new(Verdict::Sound) });
        }
        all.extend(merged(found));
    }
    Ok(all)
}

fn titles(line: &[Object]) -> Vec<String> {
    line.iter().map(Object::title).collect()
}

/// The replicas of one workload fail alike, and are told of once.
fn merged(all: Vec<Explanation>) -> Vec<Explanation> {
    let mut groups: Vec<(Explanation, usize)> = Vec::new();
    for explanation in all {
        match groups.iter_mut().find(|(it, _)| {
            it.verdict == explanation.verdict && it.path.last() == explanation.path.last()
        }) {
            Some((_, others)) => *others += 1,
            None => groups.push((explanation, 0)),
        }
    }
    let counted = |(explanation, others): (Explanation, usize)| match others {
        0 => explanation,
        _ => explanation.seen(format!("the same holds for {others} more of its pods")),
    };
    groups.into_iter().map(counted).collect()
}

struct Inquiry<'a> {
    world: &'a World<'a>,
    context: Context<'a>,
}
