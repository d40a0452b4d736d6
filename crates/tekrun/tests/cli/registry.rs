//! A registry on loopback, with one image of many small files.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use serde_json::json;
use sha2::{Digest, Sha256};
use tekrun_diagnosis::Platform;

use crate::support::object;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
/// So many that removing them takes longer than exiting does.
pub(crate) const FILES: usize = 3000;

fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().fold("sha256:".to_owned(), |text, it| format!("{text}{it:02x}"))
}

/// A manifest, its config and its one layer.
fn image() -> [Vec<u8>; 3] {
    let mut archive = tar::Builder::new(Vec::new());
    for number in 0..FILES {
        let mut header = tar::Header::new_gnu();
        header.set_size(1);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        archive.append_data(&mut header, number.to_string(), &b"x"[..]).unwrap();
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

fn answer(mut client: TcpStream, image: &[Vec<u8>; 3], stalls: bool) -> io::Result<()> {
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
    if body != layer || !stalls {
        return client.write_all(body);
    }
    client.write_all(&body[..body.len() - 1])?;
    io::copy(&mut client, &mut io::sink()).map(drop)
}

pub(crate) struct Registry(SocketAddr);

impl Registry {
    pub(crate) fn whole() -> Self {
        Self::start(false)
    }

    /// It holds the layer's last byte back until the client has gone.
    pub(crate) fn stalling() -> Self {
        Self::start(true)
    }

    fn start(stalls: bool) -> Self {
        let (listener, image) = (TcpListener::bind("127.0.0.1:0").unwrap(), image());
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|it| drop(answer(it, &image, stalls)));
        });
        Self(address)
    }

    /// A Task that is to run `/app` in the image, which has no such file.
    pub(crate) fn task(&self) -> String {
        let step = format!("{{image: '{}/app:1', command: [/app]}}", self.0);
        object("Task", "t", &format!("{{steps: [{step}]}}"))
    }
}
