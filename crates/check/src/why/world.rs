//! The objects that `why` can see: a cluster's, or those of a saved file.

use std::io::Read;
use std::path::Path;

use tekrun_model::{Source, yaml};

use crate::Error;
use crate::cluster::{Cluster, FAMILIES, Kind};
use crate::load::Object;

pub(super) enum World<'a> {
    Saved(Vec<Object>),
    Live(&'a dyn Cluster),
}

/// Its kind, if it is one that leads to pods, with the kinds of what it owns.
pub(super) fn family_of(object: &Object) -> Option<(Kind, &'static [&'static str])> {
    FAMILIES.into_iter().find(|(kind, _)| is_of(object, *kind))
}

fn is_of(object: &Object, (api_version, kind): Kind) -> bool {
    object.identity() == (api_version.split_once('/').map_or("", |it| it.0), kind)
}

/// A saved object may have lost its UID.
pub(super) fn owns(owner: &Object, object: &Object) -> bool {
    object.namespace() == owner.namespace()
        && object.root().list("metadata.ownerReferences").any(|it| {
            match (it.str("uid"), owner.root().str("metadata.uid")) {
                (Some(named), Some(own)) => named == own,
                _ => (it.str("kind"), it.str("name")) == (Some(owner.kind()), Some(owner.name())),
            }
        })
}

impl World<'_> {
    pub(super) fn saved(path: &Path) -> Result<Self, Error> {
        let (mut bytes, limit) = (Vec::new(), Source::MAX_BYTES as u64 + 1);
        let read = match path.to_str() {
            Some("-") => std::io::stdin().take(limit).read_to_end(&mut bytes),
            _ => {
                std::fs::File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes))
            }
        };
        read.map_err(|error| Error::unreadable(path, &error))?;
        let source = Source::new(path.to_string_lossy(), bytes)?;
        let stream = yaml::parse(&source);
        if let Some(error) = stream.diagnostics.into_iter().find(|it| it.is_error()) {
            return Err(error.into());
        }
        let documents =
            stream.documents.into_iter().map(|node| Object::new(node, &source, path.into()));
        Ok(Self::Saved(documents.flat_map(Object::unpacked).collect()))
    }

    pub(super) fn objects(&self) -> &[Object] {
        if let Self::Saved(all) = self { all } else { &[] }
    }

    pub(super) fn cluster(&self) -> Option<&dyn Cluster> {
        if let Self::Live(cluster) = self { Some(*cluster) } else { None }
    }

    pub(super) async fn list(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        fields: &str,
    ) -> Result<Vec<Object>, String> {
        match self {
            Self::Live(cluster) => cluster.list(kind, namespace, fields).await,
            Self::Saved(all) => {
                let is_wanted = |it: &&Object| {
                    is_of(it, kind) && (namespace.is_none() || it.namespace() == namespace)
                };
                Ok(all.iter().filter(is_wanted).cloned().collect())
            }
        }
    }

    pub(super) async fn get(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Object>, String> {
        match self {
            Self::Live(cluster) => cluster.get(kind, namespace, name).await,
            Self::Saved(_) => {
                Ok(self.list(kind, namespace, "").await?.into_iter().find(|it| it.name() == name))
            }
        }
    }

    /// What an object owns, newest first.
    pub(super) async fn children(&self, owner: &Object) -> Result<Vec<Object>, String> {
        let (names, mut all) = (family_of(owner).map_or(&[][..], |it| it.1), Vec::new());
        for (kind, _) in FAMILIES.into_iter().filter(|(kind, _)| names.contains(&kind.1)) {
            all.extend(
                self.list(kind, owner.namespace(), "")
                    .await?
                    .into_iter()
                    .filter(|it| owns(owner, it)),
            );
        }
        all.sort_by_cached_key(|it| {
            std::cmp::Reverse(it.root().str("metadata.creationTimestamp").map(str::to_owned))
        });
        Ok(all)
    }

    /// An object's owners, outermost first, as far as they can be read.
    pub(super) async fn owners(&self, object: &Object) -> Vec<Object> {
        let mut all: Vec<Object> = Vec::new();
        while all.len() < FAMILIES.len() {
            let inner = all.last().unwrap_or(object);
            let Some(reference) = inner.root().list("metadata.ownerReferences").next() else {
                break;
            };
            let Some((kind, _)) =
                FAMILIES.into_iter().find(|(kind, _)| reference.str("kind") == Some(kind.1))
            else {
                break;
            };
            let Ok(Some(owner)) =
                self.get(kind, inner.namespace(), reference.str("name").unwrap_or_default()).await
            else {
                break;
            };
            all.push(owner);
        }
        all.reverse();
        all
    }

    /// The reason and the message of each warning about an object, newest first.
    pub(super) async fn warnings(&self, object: &Object) -> Vec<(String, String)> {
        let fields = format!(
            "type=Warning,involvedObject.kind={},involvedObject.name={}",
            object.kind(),
            object.name()
        );
        let mut events =
            self.list(("v1", "Event"), object.namespace(), &fields).await.unwrap_or_default();
        events.retain(|event| {
            let (about, own) = (
                |key| event.root().get("involvedObject")?.str(key),
                object.root().str("metadata.uid"),
            );
            event.root().str("type") == Some("Warning")
                && (about("kind"), about("name")) == (Some(object.kind()), Some(object.name()))
                && about("uid").zip(own).is_none_or(|(named, own)| named == own)
        });
        events.sort_by_cached_key(|it| {
            it.root().str("lastTimestamp").or(it.root().str("eventTime")).map(str::to_owned)
        });
        let words = |it: &Object| {
            Some((it.root().str("reason")?.to_owned(), it.root().str("message")?.to_owned()))
        };
        events.iter().rev().filter_map(words).collect()
    }

    pub(super) async fn last_lines(
        &self,
        pod: &Object,
        container: &str,
        previous: bool,
    ) -> Option<String> {
        let Self::Live(cluster) = self else { return None };
        cluster.last_lines(pod.namespace()?, pod.name(), container, previous).await.ok()
    }
}
