//! Starting a container whose process 1 is the step program.

use std::path::Path;

use reqwest::Method;
use serde_json::{Value, json};
use tekrun_sandbox::Error;

use crate::api::{self, Api, Fault, Made};
use crate::error::{Result, cannot, refused};
use crate::line::Line;
use crate::{Daemon, removal};

/// A mount of a path on the daemon's machine.
pub(crate) fn bind(source: &Path, target: &Path, read_only: bool) -> Value {
    let (source, target) = (source.to_string_lossy(), target.to_string_lossy());
    json!({"Type": "bind", "Source": source, "Target": target, "ReadOnly": read_only})
}

/// Adds the entries of `more` to an object, and to the objects in it.
pub(crate) fn extend(config: &mut Value, more: Value) {
    match more {
        Value::Object(entries) if config.is_object() => {
            entries.into_iter().for_each(|(key, value)| extend(&mut config[key], value));
        }
        other => *config = other,
    }
}

fn blame(fault: Fault) -> Error {
    const ACTION: &str = "start a container";
    match fault {
        Fault::Refused(_, why) => refused(ACTION)(why),
        other => cannot(ACTION)(other),
    }
}

impl Daemon {
    /// Starts a container with these settings, and gives its id.
    pub(crate) async fn launch(&self, settings: Value) -> Result<(String, Line)> {
        let mut config = json!({
            "Labels": self.labels(),
            // The program's own environment is not the step's, which the daemon never sees.
            "Env": ["LD_PRELOAD="],
            "AttachStdin": true, "AttachStdout": true, "AttachStderr": true,
            "OpenStdin": true, "StdinOnce": true,
            "StopSignal": "SIGKILL",
            "HostConfig": {"AutoRemove": true, "Init": false, "LogConfig": {"Type": "none"}},
        });
        // Podman would schedule even this one.
        if !self.0.about.is_podman() {
            config["Healthcheck"] = json!({"Test": ["NONE"]});
        }
        extend(&mut config, settings);
        let (api, name) = (self.api().clone(), self.next_name());
        self.to_its_end(async move {
            let creation = api.post("/containers/create", &[("name", &name)], &config);
            let Made { id } = api::read(creation).await?;
            match attach_and_start(&api, &id).await {
                Ok(line) => Ok((id, line)),
                Err(fault) => removal::container(&api, &id).await.and(Err(fault)),
            }
        })
        .await?
        .map_err(blame)
    }
}

async fn attach_and_start(api: &Api, id: &str) -> Result<Line, Fault> {
    let streams = ["stream", "stdin", "stdout", "stderr"].map(|name| (name, "true"));
    let attach = api.request(Method::POST, &format!("/containers/{id}/attach"), &streams);
    let line = Line::new(api::hijack(attach).await?);
    api::send(api.request(Method::POST, &format!("/containers/{id}/start"), &[])).await?;
    Ok(line)
}
