//! The resolver `bundles`: a layer of an image.

use std::io::Read;

use flate2::read::GzDecoder;
use tekrun_image::{Annotations, Logins, Reference, Rewrite};

use crate::content::{MAX_BYTES, provenance};
use crate::failure::{Failure, Result};
use crate::fetcher::{Means, Resolver};
use crate::inquiry::{CONFIG_MAPS, Inquiry};
use crate::{Content, Namespace};

const GZIP: [u8; 2] = [0x1f, 0x8b];
/// What a tar archive adds to its one file, with room for extended headers.
const ARCHIVE_BYTES: usize = 64 << 10;

pub(crate) struct Bundle {
    reference: Reference,
    kind: String,
    name: String,
    logins: Logins,
}

/// The kind and the name of what a layer holds.
fn entry(annotations: &Annotations) -> Option<(String, &str)> {
    let kind = annotations.get("dev.tekton.image.kind")?;
    Some((kind.to_lowercase(), annotations.get("dev.tekton.image.name")?))
}

/// `tkn` packs a file in an archive, and other tools push it bare.
fn unpack(layer: Vec<u8>) -> std::io::Result<Vec<u8>> {
    let within_limit = |reader: &mut dyn Read| {
        let mut bytes = Vec::new();
        reader.take((MAX_BYTES + ARCHIVE_BYTES) as u64).read_to_end(&mut bytes).map(|_| bytes)
    };
    let plain = if layer.starts_with(&GZIP) {
        within_limit(&mut GzDecoder::new(&layer[..]))?
    } else {
        layer
    };
    let file = match tar::Archive::new(&plain[..]).entries()?.next() {
        Some(Ok(mut file)) => Some(within_limit(&mut file)?),
        _ => None,
    };
    Ok(file.unwrap_or(plain))
}

impl Resolver for Bundle {
    const SETTINGS: &str = CONFIG_MAPS[2];
    const PARAMS: &[&str] = &["bundle", "name", "kind", "secret", "serviceAccount"];

    async fn new(inquiry: &mut Inquiry<'_, impl Namespace>, means: &Means) -> Result<Self> {
        let reference = inquiry.required("bundle")?.parse()?;
        let (kind, name) = (inquiry.kind()?, inquiry.required("name")?);
        let account = inquiry.param_or("serviceAccount", "default-service-account");
        let account = inquiry.namespace.account(account.as_deref().unwrap_or("default")).await?;
        let linked = account.and_then(|it| it.image_pull_secrets).unwrap_or_default();
        let mut secrets = Vec::from_iter(inquiry.param("secret"));
        secrets.extend(linked.into_iter().map(|it| it.name));
        let mut logins = means.own_logins.clone().unwrap_or_default();
        for name in secrets {
            // One that is missing or unusable is passed over, as on a node.
            let Some(secret) = inquiry.secret(None, &name).await? else { continue };
            let value = |key: &str| secret.data.as_ref()?.get(key).map(|it| &it.0[..]);
            let content = value(".dockerconfigjson").or_else(|| value(".dockercfg"));
            let _ = content.map(|content| logins.add_pull_secret(&name, content));
        }
        Ok(Self { reference, kind, name, logins })
    }

    fn is_pinned(&self) -> bool {
        self.reference.digest().is_some()
    }

    async fn fetch(&self, means: &Means) -> Result<Content> {
        let Self { reference, kind, name, logins } = self;
        let is_it = |it: &Annotations| entry(it).is_some_and(|it| (&it.0, it.1) == (kind, name));
        let mirrored = Rewrite::apply(&means.mirrors, reference)?;
        let found = means.registries.artifact(&mirrored, logins, is_it).await?;
        let Some(layer) = found.layer else {
            let held = found.annotations.iter().filter_map(entry);
            let held = Vec::from_iter(held.map(|(kind, name)| format!("the {kind} `{name}`")));
            let remedy = match held.is_empty() {
                true => "refer to an image that `tkn bundle push` has made".to_owned(),
                false => format!("it has {}", held.join(", ")),
            };
            return Err(Failure::certain(format!("{reference} has no {kind} `{name}`"), remedy));
        };
        let pinned = reference.pinned(found.digest.clone()).to_string();
        let source = provenance(reference.name(), &found.digest.to_string(), name);
        let bytes = unpack(layer).map_err(Failure::garbled)?;
        Ok(Content::new(format!("{reference}#{name}"), bytes, Some(source))?
            .pinned_by("bundle", pinned))
    }
}
