//! tekrun's image, in the registry that an operator has named.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tekrun_diagnosis::{Platform, PullFailure};
use tekrun_image::{Client, Description, Layout, Logins, Patience, Reference};

use crate::{StepImage, names};

/// A registry answers an upload only once it has all of it.
const UPLOAD: Duration = Duration::from_mins(10);

/// Why there is no image to install.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ImageError {
    /// The file to push cannot be read, or is no image.
    #[error("cannot use {}: {cause}", .file.display())]
    File {
        /// Its path.
        file: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The registry does not give or take the image.
    #[error(transparent)]
    Registry(#[from] PullFailure),
    /// It is some other image.
    #[error("{0} is not tekrun's image: none of its platforms has the controller")]
    NoController(String),
}

/// One build of tekrun, where nodes can pull it.
#[derive(Clone, Debug)]
pub struct Release {
    pub(super) image: StepImage,
    pub(super) controller_platforms: Vec<Platform>,
    /// What is yet to be pushed, and to where.
    upload: Option<(Layout, Reference)>,
}

/// A repository with no tag stands for this version of tekrun.
fn reference(repository: &str) -> Result<Reference, PullFailure> {
    let last = repository.rsplit('/').next().unwrap_or_default();
    let bare: Reference = repository.parse()?;
    if last.contains([':', '@']) {
        Ok(bare)
    } else {
        format!("{repository}:{}", names::VERSION).parse()
    }
}

impl Release {
    /// The image in a file, as it will be once it is [pushed](Self::push).
    ///
    /// # Errors
    ///
    /// If the file is not tekrun's image.
    pub async fn in_file(file: &Path, repository: &str) -> Result<Self, ImageError> {
        let unusable = |cause: String| ImageError::File { file: file.to_owned(), cause };
        let archive = BufReader::new(File::open(file).map_err(|it| unusable(it.to_string()))?);
        let (layout, to) =
            (Layout::read(archive).map_err(|it| unusable(it.to_string()))?, reference(repository)?);
        let release = Self::of(&file.display().to_string(), &layout.describe(&to).await?)?;
        Ok(Self { upload: Some((layout, to)), ..release })
    }

    /// The image that is in the registry already.
    ///
    /// # Errors
    ///
    /// If it cannot be read, or is not tekrun's.
    pub async fn in_registry(repository: &str) -> Result<Self, ImageError> {
        let (client, logins, named) =
            (Client::default(), Logins::from_env(), reference(repository)?);
        let (digest, platforms) = client.platforms(&named, &logins).await?;
        let (pinned, mut all) = (named.pinned(digest), Vec::new());
        for platform in &platforms {
            all.push(client.describe(&pinned, platform, &logins).await?);
        }
        Self::of(&named.to_string(), &all)
    }

    /// An image that cannot be read from here, taken to have everything and left unpinned.
    ///
    /// # Errors
    ///
    /// If `repository` is not a name.
    pub fn unseen(repository: &str) -> Result<Self, ImageError> {
        let platforms = Vec::from(
            ["amd64", "arm64", "s390x", "ppc64le"].map(|it| Platform::new("linux", it, None)),
        );
        let image = StepImage {
            reference: reference(repository)?.to_string(),
            platforms: platforms.clone(),
        };
        Ok(Self { image, controller_platforms: platforms, upload: None })
    }

    fn of(name: &str, all: &[Description]) -> Result<Self, ImageError> {
        let has_controller = |it: &&Description| {
            it.config.labels.get(names::HAS_CONTROLLER).is_some_and(|it| it == "true")
        };
        let first = all
            .iter()
            .find(has_controller)
            .ok_or_else(|| ImageError::NoController(name.to_owned()))?;
        let reference = first.reference.pinned(first.digest.clone()).to_string();
        Ok(Self {
            image: StepImage { reference, platforms: first.platforms.clone() },
            controller_platforms: all
                .iter()
                .filter(has_controller)
                .map(|it| it.platform.clone())
                .collect(),
            upload: None,
        })
    }

    /// Where nodes pull it from.
    pub fn reference(&self) -> &str {
        &self.image.reference
    }

    /// Uploads an image that came from a file, with the logins of `docker login`.
    ///
    /// # Errors
    ///
    /// If the registry does not take it.
    pub async fn push(&self) -> Result<(), PullFailure> {
        let Some((layout, to)) = &self.upload else { return Ok(()) };
        let client = Client::new(Patience { stall: UPLOAD, ..Patience::default() });
        client.push(layout, to, &Logins::from_env()).await
    }
}
