//! Pull secrets, matched to images by the kubelet's rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Login;
use super::entry::{Entry, parse_quietly, split_key};
use crate::Reference;
use crate::reference::{DOCKER_HUB, DOCKER_HUB_INDEX, host_and_port};

const CONFIG_JSON: &str = "kubernetes.io/dockerconfigjson";
const OLD_CONFIG: &str = "kubernetes.io/dockercfg";

/// A Secret that holds no Docker config. The message quotes none of it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the pull secret {name:?} {problem}; make it with `kubectl create secret docker-registry \
     --dry-run=client -o yaml`"
)]
pub struct InvalidPullSecret {
    name: String,
    problem: String,
}

impl InvalidPullSecret {
    /// What is wrong, as the end of a sentence about the Secret.
    pub fn problem(&self) -> &str {
        &self.problem
    }
}

/// The logins of all pull secrets, by the images they are for.
#[derive(Clone, Default)]
pub(super) struct Keyring(Arc<BTreeMap<Scope, Vec<Login>>>);

type Entries = BTreeMap<String, Entry>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Scope {
    host: String,
    path: String,
}

impl Keyring {
    pub(super) fn add(&mut self, name: &str, content: &[u8]) -> Result<(), InvalidPullSecret> {
        let entries = is_wrapped(content).and_then(|is_wrapped| {
            if is_wrapped { wrapped(content) } else { parse_quietly(content) }
        });
        self.insert(name, entries)
    }

    pub(super) fn add_typed<'a>(
        &mut self,
        name: &str,
        kind: &str,
        value: impl FnOnce(&str) -> Option<&'a [u8]>,
    ) -> Result<(), InvalidPullSecret> {
        let content = |key| value(key).ok_or_else(|| format!("has no key `{key}`"));
        let entries = match kind {
            CONFIG_JSON => content(".dockerconfigjson").and_then(|it| match is_wrapped(it)? {
                true => wrapped(it),
                false => Err(format!("has no `auths`, under which {CONFIG_JSON} has its hosts")),
            }),
            OLD_CONFIG => content(".dockercfg").and_then(|it| match is_wrapped(it)? {
                true => Err(format!("has `auths`, where {OLD_CONFIG} has its hosts at the top")),
                false => parse_quietly(it),
            }),
            _ => Err(format!("is not of the type {CONFIG_JSON}")),
        };
        self.insert(name, entries)
    }

    fn insert(
        &mut self,
        name: &str,
        read: Result<Entries, String>,
    ) -> Result<(), InvalidPullSecret> {
        let entries = read.map_err(|problem| InvalidPullSecret { name: name.into(), problem })?;
        for (key, entry) in entries {
            if let Some(credential) = entry.credential() {
                let login = Login { source: format!("the pull secret {name:?}"), credential };
                let of_scope = Arc::make_mut(&mut self.0).entry(Scope::new(&key)).or_default();
                of_scope.push(login);
            }
        }
        Ok(())
    }

    pub(super) fn scopes(&self) -> Vec<String> {
        let written = |Scope { host, path }: &Scope| format!("{host}/{path}");
        self.0.keys().map(|scope| written(scope).trim_end_matches('/').to_owned()).collect()
    }

    pub(super) fn matching(&self, image: &Reference) -> Vec<Login> {
        self.covering(image).flat_map(|(_, all)| all).cloned().collect()
    }

    pub(super) fn each_for(&self, image: &Reference) -> impl Iterator<Item = Self> {
        let alone = |scope: &Scope, login: &Login| {
            Self(Arc::new([(scope.clone(), vec![login.clone()])].into()))
        };
        self.covering(image)
            .flat_map(move |(scope, all)| all.iter().map(move |it| alone(scope, it)))
    }

    /// Keys go in reverse order, which puts longer paths before shorter and hosts before globs.
    fn covering(&self, image: &Reference) -> impl Iterator<Item = (&Scope, &Vec<Login>)> {
        let mut scopes: Vec<_> = self.0.iter().rev().filter(|it| it.0.covers(image)).collect();
        if scopes.is_empty() && image.registry() == DOCKER_HUB {
            scopes.extend(self.0.get_key_value(&Scope::new(DOCKER_HUB_INDEX)));
        }
        scopes.into_iter()
    }
}

/// A `.dockerconfigjson` has its entries under `auths`, and the older `.dockercfg` at the top.
fn is_wrapped(content: &[u8]) -> Result<bool, String> {
    let keys = parse_quietly::<BTreeMap<String, IgnoredAny>>(content)?;
    Ok(keys.keys().any(|key| key.eq_ignore_ascii_case("auths")))
}

fn wrapped(content: &[u8]) -> Result<Entries, String> {
    #[derive(Deserialize)]
    struct Wrapped {
        auths: Option<Entries>,
    }

    Ok(parse_quietly::<Wrapped>(content)?.auths.unwrap_or_default())
}

impl Scope {
    fn new(key: &str) -> Self {
        let (host, path) = split_key(key);
        let path = path.strip_prefix("v1/").or_else(|| path.strip_prefix("v2/")).unwrap_or(path);
        Self { host, path: path.to_owned() }
    }

    /// A glob stands within one label, ports are equal, and the path is a prefix of plain text.
    fn covers(&self, image: &Reference) -> bool {
        let (globs, port) = host_and_port(&self.host);
        let (host, image_port) = host_and_port(image.registry());
        let (globs, labels) = (globs.split('.'), host.split('.'));
        port == image_port
            && globs.clone().count() == labels.clone().count()
            && globs.zip(labels).all(|(glob, label)| glob_matches(glob, label))
            && image.repository().starts_with(&self.path)
    }
}

fn glob_matches(glob: &str, label: &str) -> bool {
    let mut pieces = glob.split('*');
    let Some(rest) = pieces.next().and_then(|first| label.strip_prefix(first)) else {
        return false;
    };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    pieces
        .try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))
        .is_some_and(|rest| rest.ends_with(last))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The keys that match `image`, in the order in which they are tried.
    fn tried(keys: &[&str], image: &str) -> Vec<String> {
        let mut keyring = Keyring::default();
        for key in keys {
            let secret = serde_json::json!({"auths": {*key: {"username": "u", "password": "p"}}});
            keyring.add(key, secret.to_string().as_bytes()).unwrap();
        }
        let logins = keyring.matching(&image.parse().unwrap());
        logins.iter().map(|login| login.source.split('"').nth(1).unwrap().to_owned()).collect()
    }

    #[test]
    fn keys_match_as_the_kubelet_has_it() {
        for (key, image, matches) in [
            ("r.test", "r.test/app", true),
            ("https://r.test/v2/", "r.test/app", true),
            ("http://r.test/v1/team", "r.test/team/app", true),
            ("r.test/team", "r.test/other/app", false),
            ("r.test/team", "r.test/teams/app", true),
            ("r.test", "r.test:5000/app", false),
            ("r.test:5000", "r.test/app", false),
            ("*.test:5000", "r.test:5000/app", true),
            ("*.test", "a.r.test/app", false),
            ("eu-*-*x.r.*", "eu-west-1x.r.test/app", true),
            ("eu-*-*x.r.*", "eu-westx.r.test/app", false),
            ("r.test", "r.test.example/app", false),
            ("r.test", "rr.test/app", false),
            ("https://index.docker.io/v1/", "alpine", true),
            ("docker.io/library", "alpine", true),
            ("https://index.docker.io/v1/", "r.test/app", false),
        ] {
            assert_eq!(!tried(&[key], image).is_empty(), matches, "{key} and {image}");
        }
    }

    #[test]
    fn the_closest_key_is_tried_first_and_equal_keys_in_order() {
        let keys = ["*.test", "r.test", "r.test/team", "https://r.test"];
        let order = ["r.test/team", "r.test", "https://r.test", "*.test"];
        assert_eq!(tried(&keys, "r.test/team/app"), order);
    }

    #[test]
    fn a_broken_secret_is_refused_without_being_quoted() {
        for content in [r#"{"auths": {"r.test": "hunter2"}}"#, "hunter2", r#""hunter2""#] {
            let message = Keyring::default().add("ci", content.as_bytes()).unwrap_err().to_string();
            assert!(message.contains("\"ci\"") && message.contains("line 1"), "{message}");
            assert!(!message.contains("hunter2"), "{message}");
        }
    }
}
