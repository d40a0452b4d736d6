//! A pull that is interrupted.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::json;
use sha2::{Digest, Sha256};
use tekrun_diagnosis::Platform;

use crate::support::{Project, object, wait_until};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
/// So many that removing them takes longer than exiting does.
const FILES: usize = 3000;

fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().fold("sha256:".to_owned(), |text, it| format!("{text}{it:02x}"))
}

/// A manifest, its config and its one layer.
fn image() -> [Vec<u8>; 3] {
    let mut archive = tar::Builder::new(Vec::new());
    for number in 0..FILES {
        let mut header = tar::Header::new_gnu();
        header.set_size(0);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        archive.append_data(&mut header, number.to_string(), io::empty()).unwrap();
    }
    let layer = archive.into_inner().unwrap();
    let rootfs = json!({"type": "layers", "diff_ids": [digest(&layer)]});
    let architecture = Platform::host().architecture;
    let config = json!({"os": "linux", "architecture": architecture, "rootfs": rootfs}).to_string();
    let part = |kind: &str, bytes: &[u8]| {
        let kind = format!("application/vnd.oci.image.{kind}");
        json!({"mediaType": kind, "digest": digest(bytes), "size": bytes.len()})
    };
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": part("config.v1+json", config.as_bytes()),
        "layers": [part("layer.v1.tar", &layer)],
    });
    [manifest.to_string().into(), config.into(), layer]
}

/// Answers one request, but holds the layer's last byte back until the client has gone.
fn answer(mut client: TcpStream, image: &[Vec<u8>; 3]) -> io::Result<()> {
    let mut request = [0; 8192];
    let length = client.read(&mut request)?;
    let request = String::from_utf8_lossy(&request[..length]);
    let [manifest, _, layer] = image;
    let body = image.iter().find(|part| request.contains(&digest(part))).unwrap_or(manifest);
    let head = format!(
        "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: {MANIFEST}\r\n\
         content-length: {}\r\n\r\n",
        body.len()
    );
    client.write_all(head.as_bytes())?;
    if body != layer {
        return client.write_all(body);
    }
    client.write_all(&body[..body.len() - 1])?;
    io::copy(&mut client, &mut io::sink()).map(drop)
}

fn stalling_registry() -> SocketAddr {
    let (listener, image) = (TcpListener::bind("127.0.0.1:0").unwrap(), image());
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|it| drop(answer(it, &image)))
    });
    address
}

fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

#[test]
fn a_cancelled_pull_leaves_no_part_of_a_layer() {
    let project = Project::new();
    let step = format!("{{image: '{}/app:1', command: [app]}}", stalling_registry());
    project.write("run.yaml", object("Task", "t", &format!("{{steps: [{step}]}}")));
    let mut run = project.start(&["run", "run.yaml"]);
    run.wait_for("pulling");
    let sessions = || entries(project.home().join("cache/images/sessions"));
    wait_until("the layer is all but unpacked", || {
        sessions().flat_map(entries).flat_map(entries).count() == FILES || run.has_ended()
    });
    run.signal(Signal::INT);
    run.finish().exits(130);
    assert_eq!(sessions().count(), 0);
}
