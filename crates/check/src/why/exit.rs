//! A container that has ended with an error. Its status looks the same whether its program never
//! started or chose that code, so the image has to tell.

use tekrun_diagnosis::{Cause, StartCause, StartFailure};
use tekrun_engine::placement::hosts;
use tekrun_image::Reference;
use tekrun_model::kubernetes::ContainerStateTerminated;

use super::pod::Scene;
use super::pull::AS_ANY_POD;
use super::{Explanation, Inquiry, Verdict};
use crate::rules::image_entrypoint::{self, Outcome};
use crate::rules::images::{self, Sight};
use crate::text::{Traced, listed};
use crate::workload::Container;

/// The codes with which runtimes, and `env`, report a program that they cannot execute.
const CODES_OF_FAILED_STARTS: [i32; 6] = [1, 126, 127, 128, 139, 255];
/// A runtime seldom needs longer than this to fail, and on a slow node than that.
const SECONDS_TO_FAIL: i64 = 2;
const SECONDS_ON_SLOW_NODE: i64 = 10;

/// Whether a line is the runtime's own, and not a program's, which might print a secret.
fn is_runtimes(line: &str) -> bool {
    let is_exec = line.starts_with("exec ")
        || [
            "standard_init_linux.go",
            "exec container process",
            "failed to create",
            "Error executing command",
        ]
        .iter()
        .any(|it| line.contains(it));
    let says_why = ["exec format error", "no such file", "permission denied", "not found"]
        .iter()
        .any(|it| line.to_lowercase().contains(it));
    is_exec && says_why
}

impl Inquiry<'_> {
    pub(super) async fn exit(
        &self,
        scene: &Scene<'_>,
        end: &ContainerStateTerminated,
        is_previous: bool,
    ) -> Explanation {
        let reason = end.reason.as_deref().unwrap_or("Error");
        let mut evidence = vec![format!("it ended with code {} ({reason})", end.exit_code)];
        evidence.extend(
            scene.node.and_then(|it| Some(format!("its node {} is {}", it.name, it.platform()?))),
        );
        let verdict = if reason == "OOMKilled" {
            out_of_memory(scene)
        } else {
            // While it waits to be restarted, the run that failed may count as either.
            let mut log =
                self.world.last_lines(scene.pod.object, &scene.status.name, is_previous).await;
            if is_previous && log.as_ref().is_none_or(|it| it.starts_with("unable to retrieve")) {
                log = self.world.last_lines(scene.pod.object, &scene.status.name, false).await;
            }
            let words = format!(
                "{}\n{}",
                end.message.as_deref().unwrap_or_default(),
                log.unwrap_or_default()
            );
            self.start_or_exit(scene, end, &words, &mut evidence).await
        };
        evidence.into_iter().fold(Explanation::new(verdict), Explanation::seen)
    }

    async fn start_or_exit(
        &self,
        scene: &Scene<'_>,
        end: &ContainerStateTerminated,
        words: &str,
        evidence: &mut Vec<String>,
    ) -> Verdict {
        let complaint = words.lines().find(|line| is_runtimes(line));
        evidence.extend(complaint.map(|line| format!("the runtime says: {line}")));
        let never_started = complaint.is_some()
            || matches!(end.reason.as_deref(), Some("StartError" | "ContainerCannotRun"));
        let times = end.started_at.as_ref().zip(end.finished_at.as_ref());
        let seconds = times.map(|(start, end)| end.0.as_second() - start.0.as_second());
        let is_envs = |line: &str| line.contains("env: ") && matches!(end.exit_code, 126 | 127);
        let has_printed = words.lines().any(|line| {
            !line.trim().is_empty() && !is_envs(line) && !line.starts_with("unable to retrieve")
        });
        let has_started = has_printed
            || seconds > Some(SECONDS_ON_SLOW_NODE)
            || !CODES_OF_FAILED_STARTS.contains(&end.exit_code);
        let has_lasted = !never_started && seconds > Some(SECONDS_TO_FAIL);
        evidence.extend(
            seconds.filter(|_| has_lasted).map(|seconds| format!("it ran for {seconds} s")),
        );
        if has_started && !never_started {
            return Verdict::Exited(end.exit_code);
        }

        let (container, sight) = self.as_it_ran(scene, evidence).await;
        if has_lasted {
            let failure = self.fault_anywhere(&container, &sight).await;
            return failure
                .map_or(Verdict::Exited(end.exit_code), |it| Verdict::cause(&it, it.remedy()));
        }
        if let Some(verdict) = self.other_platform(scene, &sight).await {
            return verdict;
        }
        match self.failed_start(scene, &container, &sight, complaint.is_some(), evidence).await {
            Some(Verdict::Sound) if !never_started => Verdict::Exited(end.exit_code),
            Some(Verdict::Sound) | None => {
                evidence.extend(
                    end.message
                        .iter()
                        .filter(|_| never_started && complaint.is_none())
                        .map(|it| format!("the runtime says: {it}")),
                );
                Verdict::Unknown
            }
            Some(cause) => cause,
        }
    }

    /// With the image that the node had, as a tag may have moved since.
    async fn as_it_ran(&self, scene: &Scene<'_>, evidence: &mut Vec<String>) -> (Container, Sight) {
        let look = async |container: Container| {
            let sight = images::sight(scene.pod, &container, AS_ANY_POD, &self.context).await;
            (container, sight)
        };
        let written = unwrapped(scene);
        let image = written.image.as_str();
        let had = scene.status.image_id.split_once('@').filter(|_| !image.contains('@'));
        let Some((name, digest)) = had else { return look(written).await };
        let pinned = Traced::new(&format!("{image}@{digest}"), written.image.home().clone());
        let (container, sight) = look(Container { image: pinned, ..written.clone() }).await;
        // A node that has pulled one image from two repositories gives the digest of either.
        let repository = |text: &str| Some(text.parse::<Reference>().ok()?.name());
        let name = name.trim_start_matches("docker-pullable://");
        if sight.image.is_some() || repository(name) == repository(image) {
            return (container, sight);
        }
        evidence
            .push(format!("its node knows its image as {name}, so the tag is taken as it is now"));
        look(written).await
    }

    /// A fault that no emulator would get round, and so outweighs a few seconds of seeming to run.
    async fn fault_anywhere(&self, container: &Container, sight: &Sight) -> Option<StartFailure> {
        let (image, mut first) = (sight.image.as_ref()?, None);
        for platform in hosts(&image.survey.platforms) {
            match image_entrypoint::launch(container, image, &platform, &self.context).await {
                Outcome::Fails(it) if !matches!(it.cause, StartCause::OtherPlatform { .. }) => {
                    first = first.or(Some(it))
                }
                _ => return None,
            }
        }
        first
    }

    /// What the image's files say: that the program starts, why it does not, or nothing.
    async fn failed_start(
        &self,
        scene: &Scene<'_>,
        container: &Container,
        sight: &Sight,
        has_complaint: bool,
        evidence: &mut Vec<String>,
    ) -> Option<Verdict> {
        let Some(image) = &sight.image else {
            evidence.push(
                "its image cannot be read, so nothing shows whether its program started".to_owned(),
            );
            return None;
        };
        let own = scene.platform();
        let mut platforms = own
            .clone()
            .map_or_else(|| Vec::from_iter(hosts(&image.survey.platforms)), |it| vec![it]);
        platforms.sort_by_key(|it| it.architecture != "amd64");
        let (mut failures, mut doubt) = (Vec::new(), None);
        for platform in &platforms {
            match image_entrypoint::launch(container, image, platform, &self.context).await {
                Outcome::Fails(failure) => failures.push(failure),
                Outcome::Unknown(reason) => doubt = Some(reason),
                Outcome::Starts | Outcome::NoCommand => {}
            }
        }
        // With no node to go by, a fault on some platforms is the cause only if the runtime bears
        // it out.
        if let Some(failure) =
            failures.first().filter(|_| has_complaint || failures.len() == platforms.len())
        {
            return Some(Verdict::cause(failure, failure.remedy()));
        }
        if own.is_none() && (has_complaint || platforms.len() == 1) {
            evidence.push(format!(
                "its image is built for {}, and its node's platform is not \
                known; save the Node too",
                listed(&image.survey.platforms)
            ));
            return None;
        }
        evidence.push(doubt.clone().unwrap_or_else(|| {
            "its image suits its node, and its program can start there".to_owned()
        }));
        doubt.is_none().then_some(Verdict::Sound)
    }
}

/// The container without Tekton's wrapper.
fn unwrapped(scene: &Scene<'_>) -> Container {
    let mut container = scene.container.clone();
    if container.start.command.as_deref() == Some("/tekton/bin/entrypoint") {
        let own = scene
            .pod
            .object
            .root()
            .list("spec.containers")
            .filter(|it| it.str("name") == Some(&container.name));
        let args = own.flat_map(|it| it.list("args")).filter_map(|it| it.node.as_str());
        container.start.command = args
            .skip_while(|it| *it != "-entrypoint")
            .nth(1)
            .map(str::to_owned)
            .or(container.start.command);
    }
    container
}

fn out_of_memory(scene: &Scene<'_>) -> Verdict {
    let root = scene.pod.object.root();
    let mut all = root.list("spec.containers").chain(root.list("spec.initContainers"));
    let limit = all
        .find(|it| it.str("name") == Some(&scene.status.name))
        .and_then(|it| it.at("resources.limits.memory")?.scalar());
    let remedy = if limit.is_some() {
        "raise its memory limit, or make it use less"
    } else {
        "give it a memory request, so that it gets a node with room"
    };
    Verdict::cause(Cause::OutOfMemory { limit }, remedy)
}
