//! Secrets and service accounts: in the files, or else in the cluster.

use std::collections::HashMap;
use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tekrun_image::{Digest, InvalidPullSecret, Logins};

use crate::cluster::{ACCOUNT, Cluster, Kind, SECRET};
use crate::load::{Field, Namesakes, Nearest, Object};
use crate::memo::Memo;
use crate::text::holds_variable;

/// Annotations that have a Secret copied to other namespaces.
const REPLICATORS: [&str; 3] =
    ["reflector.v1.k8s.emberstack.com/", "replicator.v1.mittwald.de/", "kubed.appscode.com/"];

/// What a name leads to in a pod's namespace.
#[derive(Clone)]
pub(crate) enum Lookup<T> {
    Found(T),
    /// The cluster says that there is none.
    Absent,
    /// The files have it only in this other namespace.
    Elsewhere(String),
    /// It cannot be told, as this end of a sentence says.
    Unknown(String),
}

/// A Secret whose values are known. It has no `Debug`, so that they cannot be printed.
pub(crate) struct Secret {
    name: String,
    kind: String,
    data: HashMap<String, Vec<u8>>,
    /// Equal for equal logins.
    pub(crate) fingerprint: Digest,
}

impl Secret {
    /// Fails with the reason why its values are not known.
    pub(crate) fn read(object: &Object) -> Result<Self, String> {
        let root = object.root();
        match object.kind() {
            _ if root.get("sops").is_some() => return Err("is encrypted with SOPS".to_owned()),
            "Secret" => {}
            kind => return Err(format!("comes from the {kind} `{}`", object.name())),
        }
        let mut data = HashMap::new();
        for (key, field) in [".dockerconfigjson", ".dockercfg"]
            .into_iter()
            .flat_map(|key| ["data", "stringData"].map(|it| (key, it)))
        {
            let Some(text) = root.get(field).and_then(|it| it.get(key)?.scalar()) else { continue };
            let packed = text.split_ascii_whitespace().collect::<String>();
            let value = if field == "data" {
                STANDARD.decode(packed).ok()
            } else {
                Some(text.into_bytes())
            };
            let is_open = |value: &Vec<u8>| {
                let text = String::from_utf8_lossy(value);
                text.starts_with('$')
                    || ["${", "{{", "ENC[", "<path:", "\u{e000}"].iter().any(|it| text.contains(it))
            };
            let value = value
                .filter(|it| !is_open(it))
                .ok_or("has a value that is encrypted, or has yet to be filled in")?;
            data.insert(key.to_owned(), value);
        }
        let kind = root.str("type").unwrap_or("Opaque").to_owned();
        if object.is_partial || holds_variable(&kind) {
            return Err("is in a template".to_owned());
        }
        let mut values: Vec<_> = data.iter().collect();
        values.sort();
        let fingerprint = Digest::of(format!("{kind} {values:?}").as_bytes());
        Ok(Self { name: object.name().to_owned(), kind, data, fingerprint })
    }

    pub(crate) fn logins(&self) -> Result<Logins, InvalidPullSecret> {
        let mut logins = Logins::default();
        logins.add_typed_secret(&self.name, &self.kind, |key| {
            self.data.get(key).map(Vec::as_slice)
        })?;
        Ok(logins)
    }
}

type Live = Result<Option<Rc<Object>>, String>;

/// The objects in the files that have one kind and name.
struct Written<'a> {
    by_namespace: HashMap<&'a str, Namesakes<'a>>,
    first: &'a Object,
    /// Whether one of them may end up in a namespace that it does not name.
    may_move: bool,
}

impl<'a> Written<'a> {
    fn new(all: &[&'a Object], default_namespace: &'a str) -> Option<Self> {
        let keyed =
            all.iter().map(|object| (object.namespace().unwrap_or(default_namespace), *object));
        Some(Self {
            by_namespace: Namesakes::by_key(keyed, |object| serde_json::Value::from(&object.node)),
            first: all.first()?,
            may_move: all.iter().any(|object| is_adrift(object) || is_copied(object)),
        })
    }
}

fn is_adrift(object: &Object) -> bool {
    object.namespace().is_none_or(holds_variable)
}

fn is_copied(object: &Object) -> bool {
    let mut keys = object.root().at("metadata.annotations").into_iter().flat_map(Field::entries);
    keys.any(|(key, _)| REPLICATORS.iter().any(|prefix| key.starts_with(prefix)))
}

pub(crate) struct Credentials<'a> {
    /// By the kind and the name of what they are, or of what they make.
    written: HashMap<(&'a str, &'a str), Written<'a>>,
    cluster: Option<&'a dyn Cluster>,
    live: Memo<(Kind, String, String), Live>,
}

impl<'a> Credentials<'a> {
    pub(crate) fn new(objects: &'a [Object], cluster: Option<&'a dyn Cluster>) -> Self {
        let mut written = HashMap::<_, Vec<_>>::new();
        for object in objects {
            let key = match object.identity() {
                ("", kind @ ("Secret" | "ServiceAccount")) => (kind, object.name()),
                (_, "SealedSecret") => ("Secret", object.name()),
                (_, "ExternalSecret") => {
                    ("Secret", object.root().str("spec.target.name").unwrap_or(object.name()))
                }
                _ => continue,
            };
            written.entry(key).or_default().push(object);
        }
        let namespace = cluster.map_or("default", Cluster::namespace);
        let written = (written.into_iter())
            .filter_map(|(key, all)| Some((key, Written::new(&all, namespace)?)))
            .collect();
        Self { written, cluster, live: Memo::default() }
    }

    /// The namespace in which an object ends up.
    pub(crate) fn namespace_of<'o>(&'o self, object: &'o Object) -> &'o str {
        object.namespace().or(self.cluster.map(|it| it.namespace())).unwrap_or("default")
    }

    pub(crate) async fn account(&self, name: &str, user: &Object) -> Lookup<Rc<Object>> {
        self.find(ACCOUNT, name, user, |object| Ok(Rc::new(object.clone()))).await
    }

    pub(crate) async fn secret(&self, name: &str, user: &Object) -> Lookup<Rc<Secret>> {
        self.find(SECRET, name, user, |object| Secret::read(object).map(Rc::new)).await
    }

    /// The files come first, as they are about to be applied.
    async fn find<T>(
        &self,
        kind: Kind,
        name: &str,
        user: &Object,
        read: impl Fn(&Object) -> Result<T, String>,
    ) -> Lookup<T> {
        let namespace = self.namespace_of(user);
        let written = self.written.get(&(kind.1, name));
        let nearest = written.and_then(|all| all.by_namespace.get(namespace)?.nearest(user));
        let doubt = match nearest {
            None => None,
            Some(Nearest { object, is_ambiguous: false, .. }) => match read(object) {
                Ok(found) => return Lookup::Found(found),
                Err(doubt) => Some(doubt),
            },
            Some(_) => Some("is in the files several times, with different contents".to_owned()),
        };

        let may_arrive = written.is_some_and(|all| all.may_move || is_adrift(user));
        let doubt = doubt.or(may_arrive
            .then(|| "is in the files, but may be applied to another namespace".to_owned()));
        let is_open = holds_variable(name) || holds_variable(namespace);
        let first = written.map(|all| all.first);
        match (self.live(kind, namespace, name).await.filter(|_| !is_open), doubt, first) {
            (Some(Ok(Some(object))), ..) => {
                read(&object).map_or_else(Lookup::Unknown, Lookup::Found)
            }
            (_, Some(doubt), _) => Lookup::Unknown(doubt),
            (Some(Ok(None)), ..) => Lookup::Absent,
            (_, _, Some(other)) => Lookup::Elsewhere(self.namespace_of(other).to_owned()),
            (Some(Err(why)), ..) => {
                Lookup::Unknown(format!("cannot be read from the cluster ({why})"))
            }
            (None, ..) => Lookup::Unknown("is not in the files".to_owned()),
        }
    }

    async fn live(&self, kind: Kind, namespace: &str, name: &str) -> Option<Live> {
        let cluster = self.cluster?;
        let fetch = async { Ok(cluster.get(kind, Some(namespace), name).await?.map(Rc::new)) };
        Some(self.live.get((kind, namespace.to_owned(), name.to_owned()), fetch).await)
    }
}
