//! Fetches by git's protocol over HTTP, in memory. The controller has no `git` and no disk, and
//! each connection has to pass its fence. See `gitprotocol-http`, `-pack` and `-v2`.

use reqwest::Url;

use super::pack::{self, Id, Objects};
use super::tree::{self, Lack};
use super::{File, Remote, USER, Wanted};
use crate::content;
use crate::failure::{Failure, Result};
use crate::web::{self, Call, Login, Web};

const MAX_ANSWER_BYTES: usize = 32 << 20;
/// In version 0 of the protocol, each branch and tag is one.
const MAX_PACKETS: usize = 250_000;
/// The file, and each link on the way to it.
const MAX_BLOBS: usize = 16;
const FLUSH: &str = "0000";
const DELIMITER: &str = "0001";
const VERSION_2: (&str, &str) = ("git-protocol", "version=2");
const REQUEST_TYPE: (&str, &str) = ("content-type", "application/x-git-upload-pack-request");

fn packet(text: &str) -> String {
    format!("{:04x}{text}\n", text.len() + 5)
}

/// The packets that hold data.
fn packets(mut bytes: &[u8]) -> Result<Vec<&[u8]>> {
    let mut all = Vec::new();
    while !bytes.is_empty() {
        if all.len() == MAX_PACKETS {
            return Err(Failure::garbled(format!("it has more than {MAX_PACKETS} packets")));
        }
        let length =
            bytes.get(..4).and_then(|it| usize::from_str_radix(str::from_utf8(it).ok()?, 16).ok());
        let split = length.and_then(|length| bytes.split_at_checked(length.max(4)));
        let (whole, rest) =
            split.ok_or_else(|| Failure::garbled("it is not in git's smart protocol"))?;
        all.extend(Some(&whole[4..]).filter(|data| !data.is_empty()));
        bytes = rest;
    }
    Ok(all)
}

fn lines(bytes: &[u8]) -> Result<Vec<String>> {
    let all =
        packets(bytes)?.into_iter().map(|it| String::from_utf8_lossy(it).trim_end().to_owned());
    Ok(all.filter(|line| !line.starts_with('#')).collect())
}

struct Server<'a> {
    web: &'a Web,
    login: Option<Login>,
    /// Where requests are posted.
    url: Url,
    /// Its capabilities in version 2 of the protocol, and in version 0 its references too.
    greeting: Vec<String>,
}

pub(super) async fn fetch(remote: &Remote, wanted: &Wanted, web: &Web) -> Result<File> {
    let server = Server::greet(remote, web).await?;
    let tip = server.look_up(wanted).await?;
    let mut objects = server.objects(tip, true, wanted).await?;
    for _ in 0..=MAX_BLOBS {
        let (known, path) = (objects.clone(), wanted.path.clone());
        let find = move || {
            let found = tree::find(&known, tip, &path);
            found.map(|(commit, bytes)| File { commit: commit.to_string(), bytes: bytes.to_vec() })
        };
        match tokio::task::spawn_blocking(find).await.map_err(Failure::garbled)? {
            Ok(file) => return Ok(file),
            Err(Lack::Blob(id)) => {
                // Whatever else the server sends is not kept.
                let blob = server.objects(id, false, wanted).await?.remove(&id);
                objects.insert(id, blob.ok_or_else(|| Failure::garbled("a file is left out"))?);
            }
            Err(Lack::File) => break,
            Err(Lack::Commit) => return Err(wanted.no_such_revision()),
        }
    }
    Err(wanted.no_such_file())
}

impl<'a> Server<'a> {
    async fn greet(remote: &Remote, web: &'a Web) -> Result<Self> {
        let base = web::address(&remote.url).map_err(|_| {
            Failure::lasting(
                "the controller reads repositories over HTTP or HTTPS only",
                "write the `url` with `https://`",
            )
        })?;
        let login = remote.token.as_ref().map(|it| Login::basic(&base, USER, it)).transpose()?;
        let mut url = web::below(&base, ["info", "refs"]);
        url.set_query(Some("service=git-upload-pack"));
        let call = Call {
            headers: &[VERSION_2],
            limit: MAX_ANSWER_BYTES,
            ..Call::get(url, login.as_ref())
        };
        let reply = web.call(call).await?;
        // A repository that has moved says so at this first request.
        let url = reply.url.join("../git-upload-pack").map_err(Failure::garbled)?;
        let server = Self { web, login, url, greeting: lines(&reply.body)? };
        if server.can("object-format=sha256") {
            let remedy = "publish it as a bundle, or over HTTP";
            return Err(Failure::lasting(
                "the controller cannot read a SHA-256 repository",
                remedy,
            ));
        }
        Ok(server)
    }

    fn is_version_2(&self) -> bool {
        self.greeting.first().is_some_and(|line| line == "version 2")
    }

    fn can(&self, capability: &str) -> bool {
        let listed = self.greeting.iter().filter_map(|line| match self.is_version_2() {
            true => Some(line.trim_start_matches("fetch=")),
            false => line.split_once('\0').map(|(_, capabilities)| capabilities),
        });
        listed.flat_map(|it| it.split(' ')).any(|it| it == capability)
    }

    async fn post(&self, body: String) -> Result<Vec<u8>> {
        let headers: &[_] =
            if self.is_version_2() { &[REQUEST_TYPE, VERSION_2] } else { &[REQUEST_TYPE] };
        let (url, login, body) = (self.url.clone(), self.login.as_ref(), Some(body.into_bytes()));
        Ok(self.web.call(Call { url, login, headers, body, limit: MAX_ANSWER_BYTES }).await?.body)
    }

    /// The commit or tag that a revision means. A tag goes before a branch, as in git.
    async fn look_up(&self, wanted: &Wanted) -> Result<Id> {
        if let Some(commit) = Id::parse(&wanted.revision) {
            return Ok(commit);
        }
        let names =
            ["", "refs/", "refs/tags/", "refs/heads/"].map(|it| format!("{it}{}", wanted.revision));
        let listed;
        let references = if self.is_version_2() {
            let prefixes =
                String::from_iter(names.iter().map(|it| packet(&format!("ref-prefix {it}"))));
            listed = lines(
                &self.post(packet("command=ls-refs") + DELIMITER + &prefixes + FLUSH).await?,
            )?;
            &listed
        } else {
            &self.greeting
        };
        let id_of = |name: &String| {
            references.iter().find_map(|line| {
                let mut words = line.split([' ', '\0']);
                words.next().filter(|_| words.next() == Some(name)).and_then(Id::parse)
            })
        };
        names.iter().find_map(id_of).ok_or_else(|| wanted.no_such_revision())
    }

    /// One blob, or a commit with its trees, and with its blobs if the server gives none alone.
    async fn objects(&self, id: Id, is_commit: bool, wanted: &Wanted) -> Result<Objects> {
        let gives_blobs_alone = self.is_version_2() || self.can("allow-reachable-sha1-in-want");
        let filters = is_commit && gives_blobs_alone && self.can("filter");
        let bounds = [is_commit.then_some("deepen 1"), filters.then_some("filter blob:none")];
        let (bounds, done) =
            (String::from_iter(bounds.into_iter().flatten().map(packet)), packet("done"));
        let body = if self.is_version_2() {
            let want = [&format!("want {id}"), "ofs-delta", "no-progress"].map(packet).concat();
            packet("command=fetch") + DELIMITER + &want + &bounds + &done + FLUSH
        } else {
            let asked = ["side-band-64k", "ofs-delta", "no-progress", "shallow", "filter"];
            let agreed = Vec::from_iter(asked.into_iter().filter(|it| self.can(it))).join(" ");
            packet(&format!("want {id} {agreed}")) + &bounds + FLUSH + &done
        };
        let room = if is_commit { pack::MAX_BYTES } else { 2 * content::MAX_BYTES };
        let pack = pack_in(&self.post(body).await?, wanted)?;
        let objects = tokio::task::spawn_blocking(move || pack::read(&pack, room)).await;
        objects.map_err(Failure::garbled)?
    }
}

/// The first byte of a packet tells the pack from the server's complaints.
fn pack_in(answer: &[u8], wanted: &Wanted) -> Result<Vec<u8>> {
    let mut pack = Vec::new();
    for packet in packets(answer)? {
        match packet {
            [1, data @ ..] => pack.extend_from_slice(data),
            [3, words @ ..] | [b'E', b'R', b'R', b' ', words @ ..] => {
                let words = String::from_utf8_lossy(words);
                return Err(match words.contains("not our ref") || words.contains("not valid") {
                    true => wanted.no_such_revision(),
                    false => Failure::passing(format!("the server says: {}", words.trim())),
                });
            }
            _ => {}
        }
    }
    Ok(pack)
}
