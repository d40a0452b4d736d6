//! An image for several platforms, as an OCI layout in one file. The same programs give the same
//! bytes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";

#[derive(Default)]
pub(crate) struct Layout {
    /// By the hash of each.
    blobs: BTreeMap<String, Vec<u8>>,
    images: Vec<Value>,
}

fn hash(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn append(
    tar: &mut tar::Builder<impl Write>,
    path: &str,
    mode: u32,
    bytes: &[u8],
) -> io::Result<()> {
    let mut header = tar::Header::new_ustar();
    header.set_size(bytes.len() as u64);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    tar.append_data(&mut header, path, bytes)
}

impl Layout {
    /// Adds a blob, and gives its descriptor.
    fn add(&mut self, media_type: &str, bytes: impl Into<Vec<u8>>) -> Value {
        let bytes = bytes.into();
        let (hash, size) = (hash(&bytes), bytes.len());
        let descriptor =
            json!({"mediaType": media_type, "digest": format!("sha256:{hash}"), "size": size});
        self.blobs.insert(hash, bytes);
        descriptor
    }

    pub(crate) fn add_image(
        &mut self,
        architecture: &str,
        step: &Path,
        controller: Option<&Path>,
    ) -> io::Result<()> {
        let (mut layers, mut diff_ids) = (Vec::new(), Vec::new());
        for (name, program) in [("tekrun-step", Some(step)), ("tekrun", controller)] {
            let Some(program) = program else { continue };
            let mut tar = tar::Builder::new(Vec::new());
            append(&mut tar, name, 0o755, &fs::read(program)?)?;
            let tar = tar.into_inner()?;
            diff_ids.push(format!("sha256:{}", hash(&tar)));
            let mut packed = GzEncoder::new(Vec::new(), Compression::default());
            packed.write_all(&tar)?;
            layers.push(self.add(LAYER, packed.finish()?));
        }
        let config = json!({
            "os": "linux",
            "architecture": architecture,
            "config": {
                "Entrypoint": ["/tekrun-step", "rest"],
                "User": "65532:65532",
                "Labels": {
                    "org.opencontainers.image.version": env!("CARGO_PKG_VERSION"),
                    "dev.tekrun.controller": controller.is_some().to_string(),
                },
            },
            "rootfs": {"type": "layers", "diff_ids": diff_ids},
        });
        let config = self.add(CONFIG, config.to_string());
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers});
        let mut image = self.add(MANIFEST, manifest.to_string());
        image["platform"] = json!({"os": "linux", "architecture": architecture});
        self.images.push(image);
        Ok(())
    }

    pub(crate) fn write(mut self, file: &Path) -> io::Result<()> {
        let index = |entries| json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": entries});
        let mut root = self.add(INDEX, index(self.images.clone()).to_string());
        root["annotations"] =
            json!({"org.opencontainers.image.ref.name": env!("CARGO_PKG_VERSION")});

        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        let draft = file.with_extension("new");
        let mut tar = tar::Builder::new(File::create(&draft)?);
        append(&mut tar, "oci-layout", 0o644, br#"{"imageLayoutVersion":"1.0.0"}"#)?;
        append(&mut tar, "index.json", 0o644, index(vec![root]).to_string().as_bytes())?;
        for (hash, bytes) in &self.blobs {
            append(&mut tar, &format!("blobs/sha256/{hash}"), 0o644, bytes)?;
        }
        tar.finish()?;
        fs::rename(draft, file)
    }
}
