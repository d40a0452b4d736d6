//! A container with a terminal or with pipes for a user, on either runtime.

use std::io;

use tekrun_sandbox::{ContainerSpec, Error};
use tekrun_step::agent::Control;
use tekrun_step::terminal::{Input, Pipes, WindowSize};
use tokio::net::unix::pipe;

use super::{Container, Pod};
use crate::Screen;

pub(crate) enum Keyboard {
    #[cfg(target_os = "linux")]
    Native(tekrun_sandbox::Terminal),
    Docker(tekrun_docker::Container),
}

impl Pod {
    pub(crate) async fn start_with_pipes(
        &self,
        spec: ContainerSpec,
    ) -> Result<(Container, Pipes), Error> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Native(pod) => {
                let (container, pipes) = pod.start_with_pipes(spec).await?;
                Ok((Container::Native(container), pipes))
            }
            Self::Docker(pod) => {
                let (container, pipes) = pod.start_with_pipes(spec).await?;
                Ok((Container::Docker(container), pipes))
            }
        }
    }

    pub(crate) async fn start_in_terminal(
        &self,
        spec: ContainerSpec,
        size: WindowSize,
    ) -> Result<(Container, Keyboard, Screen), Error> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Native(pod) => {
                let (container, terminal) = pod.start_in_terminal(spec, size).await?;
                Ok((
                    Container::Native(container),
                    Keyboard::Native(terminal.clone()),
                    Box::new(terminal),
                ))
            }
            Self::Docker(pod) => {
                let (container, output) = pod.start_in_terminal(spec, size).await?;
                let screen = pipe::Receiver::from_owned_fd(output.into());
                let screen = screen.map_err(|error| Error::Broken(error.to_string()))?;
                Ok((
                    Container::Docker(container.clone()),
                    Keyboard::Docker(container),
                    Box::new(screen),
                ))
            }
        }
    }
}

impl Keyboard {
    pub(crate) async fn send(&mut self, input: Input) -> io::Result<()> {
        match (self, input) {
            #[cfg(target_os = "linux")]
            (Self::Native(terminal), Input::Keys(keys)) => {
                tokio::io::AsyncWriteExt::write_all(terminal, &keys).await
            }
            #[cfg(target_os = "linux")]
            (Self::Native(terminal), Input::Resize(size)) => terminal.resize(size),
            (Self::Docker(container), input) => {
                container.tell(Control::Input(input));
                Ok(())
            }
        }
    }
}
