//! The life of a pod whose last step is a user's terminal.

use std::sync::Arc;
use std::time::Duration;

use tekrun_engine::task::{Observed, Obstacle};
use tokio::sync::{mpsc, watch};

use super::{Blueprint, Life, obstacle_of};
use crate::{Departure, Visitor};

/// An interactive shell ignores `SIGTERM`, so there is nothing to wait for.
const GRACE: Duration = Duration::ZERO;

pub(in crate::pod) async fn run(
    blueprint: Arc<Blueprint>,
    visitor: &impl Visitor,
    cancelled: impl Future<Output = ()>,
) -> Departure {
    let (observer, _) = watch::channel(Observed::new(&blueprint.plan));
    let mut life = Life::new(blueprint, observer);
    let departure = tokio::select! {
        outcome = life.host(visitor) => outcome.unwrap_or_else(|it| Departure::Obstructed(it.into())),
        () = cancelled => Departure::Cancelled,
    };
    life.clean_up(GRACE).await;
    departure
}

impl Life {
    async fn host(&mut self, visitor: &impl Visitor) -> Result<Departure, Obstacle> {
        let blueprint = self.blueprint.clone();
        let (pod, mut specs) = self.set_up().await?;
        let Some((mut spec, step)) = specs.pop().zip(blueprint.plan.steps.last()) else {
            return Ok(Departure::Cancelled);
        };
        self.run_steps(&pod, specs).await?;
        let observed = self.observer.borrow().clone();
        for (earlier, progress) in blueprint.plan.steps.iter().zip(&observed.steps) {
            if progress.ended.as_ref().is_some_and(|(_, report)| earlier.halts(&report.ending)) {
                return Ok(Departure::Halted(earlier.container.name.clone()));
            }
        }

        spec.argv = visitor.command(spec.argv);
        let cannot_start = |error| obstacle_of(&step.container)(blueprint.cause(&error));
        let Some(size) = visitor.size() else {
            let (container, pipes) = pod.start_with_pipes(spec).await.map_err(cannot_start)?;
            let container = self.step.insert(container);
            visitor.relay(pipes).await;
            return Ok(Departure::Ended(blueprint.masked(container.wait().await).ending));
        };
        spec.env.0.splice(..0, visitor.terminal_type().map(|it| ("TERM".to_owned(), it)));
        let (container, mut keyboard, screen) =
            pod.start_in_terminal(spec, size).await.map_err(cannot_start)?;
        let container = self.step.insert(container);
        let (sender, mut inputs) = mpsc::channel(1);
        let type_in = async {
            while let Some(input) = inputs.recv().await {
                // The container has ended then, and the screen is about to.
                let _ = keyboard.send(input).await;
            }
            std::future::pending().await
        };
        tokio::select! { () = visitor.attend(screen, sender) => {}, never = type_in => never }
        Ok(Departure::Ended(blueprint.masked(container.wait().await).ending))
    }
}
