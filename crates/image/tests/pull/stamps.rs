//! When a cached layer's files are all looked at, and when only a sample.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use tekrun_image::{Policy, Reference};

use crate::support::*;

const FILES: usize = 600;

struct Cached {
    machine: Machine,
    reference: Reference,
    layer: PathBuf,
}

impl Cached {
    async fn new() -> Self {
        let registry = Registry::start().await;
        let machine = Machine::new();
        let opaque = Tar::default().folder("emptied", 0o755).file("emptied/.wh..wh..opq", "");
        let tar = (0..FILES).fold(opaque, |tar, number| tar.file(&number.to_string(), "x"));
        let reference = registry.push("1", &[tar]);
        let layer = machine.pull(&reference).await.layers()[0].clone();
        Self { machine, reference, layer }
    }

    async fn is_used(&self) -> bool {
        self.machine.pull_by(Policy::Never, &self.reference).await.is_ok()
    }

    fn stamp(&self) -> Value {
        serde_json::from_slice(&fs::read(self.layer.with_extension("stamp")).unwrap()).unwrap()
    }

    fn unsampled_file(&self) -> PathBuf {
        let stamp = self.stamp();
        let sample = stamp["sample"].as_array().unwrap();
        assert!(sample.len() <= 128);
        let mut names = (0..FILES).map(|number| number.to_string());
        self.layer.join(names.find(|name| sample.iter().all(|noted| noted[0] != *name)).unwrap())
    }
}

#[tokio::test]
async fn all_files_are_looked_at_only_after_a_boot_a_day_or_a_copy() {
    let cached = Cached::new().await;
    let stamp = cached.stamp();
    fs::write(cached.unsampled_file(), "").unwrap();
    assert!(cached.is_used().await, "the layer was walked");

    for (field, value) in [
        ("boot_id", json!("another")),
        ("made", json!({"secs_since_epoch": 1, "nanos_since_epoch": 0})),
        ("folder", json!([0, 0, 0, 0])),
    ] {
        let mut outdated = stamp.clone();
        outdated[field] = value;
        fs::write(cached.layer.with_extension("stamp"), outdated.to_string()).unwrap();
        assert!(!cached.is_used().await, "{field}");
    }
}

#[tokio::test]
async fn damage_to_many_files_is_noticed_at_once() {
    let cached = Cached::new().await;
    for number in 0..FILES / 2 {
        fs::write(cached.layer.join(number.to_string()), "").unwrap();
    }
    assert!(!cached.is_used().await);
}

#[tokio::test]
async fn a_layer_without_a_stamp_gets_one_if_it_is_whole() {
    let cached = Cached::new().await;
    let stamp = cached.layer.with_extension("stamp");
    fs::remove_file(&stamp).unwrap();
    assert!(cached.is_used().await);

    fs::remove_file(&stamp).unwrap();
    rustix::fs::removexattr(cached.layer.join("emptied"), "user.overlay.opaque").unwrap();
    assert!(!cached.is_used().await);
}
