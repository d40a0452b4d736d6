//! Tries each login that a pod names against the registry.

use std::collections::HashMap;
use std::rc::Rc;

use tekrun_diagnosis::PullCause;
use tekrun_image::Reference;

use crate::credentials::{Lookup, Secret};
use crate::load::Object;
use crate::lookups::{Asker, Lookups};
use crate::rules::{Context, Stage};
use crate::text::listed;
use crate::workload::Workload;

/// What one Secret, or one login of it, does for an image. Each text ends a sentence about it.
#[derive(Clone)]
pub(crate) enum Standing {
    Works(Asker),
    Fails(String),
    /// It is in the files only in this namespace.
    Elsewhere(String),
    Unknown(String),
}

pub(crate) struct Trial<'a> {
    pub(super) pod: &'a Workload<'a>,
    pub(super) reference: &'a Reference,
    pub(super) namespace: String,
    pub(super) merges_secrets: bool,
    /// An account that an operator makes is absent here.
    pub(super) account: Option<Lookup<Rc<Object>>>,
    pub(super) standings: HashMap<String, Standing>,
    /// The first login that matches, of the pod's secrets and then the account's.
    pub(super) first: Option<(String, Standing)>,
}

impl<'a> Trial<'a> {
    pub(crate) async fn make(
        pod: &'a Workload<'a>,
        reference: &'a Reference,
        stage: Stage<'_>,
        context: &Context<'_>,
    ) -> Self {
        let Context { credentials, lookups, .. } = context;
        let account = match pod.access.account.name() {
            Some(name) => Some(credentials.account(name, pod.object).await),
            None => None,
        };
        let namespace = credentials.namespace_of(pod.object).to_owned();
        let (standings, merges_secrets) = (HashMap::new(), stage.merges_secrets);
        let mut trial =
            Self { pod, reference, namespace, merges_secrets, account, standings, first: None };

        for name in trial.both_lists() {
            let standing = match credentials.secret(&name, pod.object).await {
                Lookup::Found(secret) => {
                    let each = try_each(&secret, reference, lookups).await;
                    if trial.first.is_none()
                        && secret.logins().is_ok_and(|it| !it.each_for(reference).is_empty())
                    {
                        trial.first = each.first().map(|first| (name.clone(), first.clone()));
                    }
                    best(each)
                }
                Lookup::Absent => Standing::Fails(format!(
                    "does not exist in the namespace `{}`",
                    trial.namespace
                )),
                Lookup::Elsewhere(namespace) => Standing::Elsewhere(namespace),
                Lookup::Unknown(reason) => Standing::Unknown(reason),
            };
            trial.standings.insert(name, standing);
        }
        trial
    }

    /// The secrets that the account lists, if that is known.
    pub(super) fn of_account(&self) -> Vec<String> {
        match &self.account {
            Some(Lookup::Found(account)) => account.root().names("imagePullSecrets"),
            _ => Vec::new(),
        }
    }

    pub(super) fn both_lists(&self) -> Vec<String> {
        let mut all = Vec::new();
        for name in self.pod.access.secrets.iter().cloned().chain(self.of_account()) {
            all.extend((!all.contains(&name)).then_some(name));
        }
        all
    }

    /// A login that can read the image, whether or not the pod would get to try it.
    pub(crate) fn working_login(&self) -> Option<Asker> {
        self.both_lists().iter().find_map(|name| match self.standings.get(name)? {
            Standing::Works(asker) => Some(asker.clone()),
            _ => None,
        })
    }
}

pub(crate) fn best(each: Vec<Standing>) -> Standing {
    let rank =
        |it: &Standing| (!matches!(it, Standing::Works(_)), !matches!(it, Standing::Unknown(_)));
    each.into_iter().min_by_key(rank).unwrap_or(Standing::Fails("has no login".to_owned()))
}

/// One standing for each login that matches, in order, or else one for the whole Secret.
pub(crate) async fn try_each(
    secret: &Secret,
    reference: &Reference,
    lookups: &Lookups,
) -> Vec<Standing> {
    let (registry, logins) = match secret.logins() {
        Ok(logins) => (reference.registry(), logins),
        Err(invalid) => {
            return vec![Standing::Fails(format!(
                "{}, so a node passes it over",
                invalid.problem()
            ))];
        }
    };
    let mut each = Vec::new();
    for (position, login) in logins.each_for(reference).into_iter().enumerate() {
        let asker = Asker::new(format!("{} {position}", secret.fingerprint), login);
        each.push(match lookups.image(reference, &asker).await {
            _ if lookups.is_offline => {
                Standing::Unknown("has a login that cannot be tried offline".to_owned())
            }
            Ok(_) | Err(PullCause::NotFound { .. }) => Standing::Works(asker),
            Err(PullCause::Denied { .. }) => {
                Standing::Fails(format!("has a name and password that {registry} refuses"))
            }
            Err(_) => {
                Standing::Unknown(format!("has a login to which {registry} gives no clear answer"))
            }
        });
    }
    if each.is_empty() {
        // A key that was meant as a URL may have the login in it.
        let scopes = logins
            .scopes()
            .into_iter()
            .map(|it| it.rsplit('@').next().unwrap_or_default().to_owned());
        each.push(Standing::Fails(match listed(scopes) {
            scopes if scopes.is_empty() => "has no login".to_owned(),
            scopes => format!("has a login only for {scopes}, which is another host or path"),
        }));
    }
    each
}
