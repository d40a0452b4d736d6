//! Trying out what pods need, to tell the user how a daemon stands.

use tekrun_diagnosis::Platform;
use tekrun_sandbox::trial::PROCESSORS;
use tekrun_sandbox::{Check, Network, PodSpec, Verdict};

use crate::error::Result;
use crate::{Daemon, Unusable};

const DAEMON: &str = "daemon";

impl From<&Unusable> for Check {
    fn from(Unusable { problem, remedy }: &Unusable) -> Self {
        Self::flawed(DAEMON, Verdict::Failure, problem, remedy)
    }
}

impl Daemon {
    /// Tries out a pod, the network, emulation and the host image.
    pub async fn checks(&self) -> Vec<Check> {
        self.try_all().await.unwrap_or_else(|error| {
            let (finding, remedy) = (format!("no pod starts: {error}"), "see the daemon's log");
            vec![Check::flawed(DAEMON, Verdict::Failure, finding, remedy)]
        })
    }

    async fn try_all(&self) -> Result<Vec<Check>> {
        let pod = self.start_pod(PodSpec::default()).await?;
        pod.shutdown().await?;
        let network = match pod.network().shortcoming() {
            None => Check::sound("network", "each task has its own"),
            Some(finding) => {
                let remedy = format!(
                    "give the daemon its default bridge network, or {}",
                    Network::SHARING_REMEDY
                );
                Check::flawed("network", Verdict::Warning, finding, remedy)
            }
        };
        let (own, mut others) = (self.platform(), Vec::new());
        for platform in PROCESSORS.iter().map(|it| Platform::new(&own.os, it.name, None)) {
            if platform.architecture != own.architecture && self.runs(&platform).await? {
                others.push(platform.to_string());
            }
        }
        let others = match others.is_empty() {
            true => {
                "none run; the package qemu-user-static on the daemon's machine adds them".into()
            }
            false => others.join(", "),
        };
        let host = match self.check_host_image().await {
            Ok(()) => Check::sound("host image", "works, as the daemon is on this machine"),
            Err(error) => {
                Check { verdict: Verdict::Warning, ..Check::sound("host image", error.to_string()) }
            }
        };
        let pods = Check::sound(DAEMON, "pods start in it");
        Ok(vec![pods, network, Check::sound("other platforms", others), host])
    }
}
