//! `pull-secret`: which secrets reach a pull depends on who makes the pod.

mod trial;

pub(crate) use self::trial::{Standing, Trial, best, try_each};
use crate::credentials::Lookup;
use crate::finding::Entry;
use crate::fix::Change;
use crate::text::quoted;
use crate::workload::{Account, Maker};
use crate::{Finding, Place, Rule, Unchecked};

impl Trial<'_> {
    /// What there is to say of an image that its registry shows to nobody without a login.
    pub(crate) fn verdict(&self, place: &Place) -> Option<Entry> {
        let access = &self.pod.access;
        // Kubernetes gives a pod its account's secrets only if it names none itself.
        let uses_account = self.merges_secrets || access.secrets.is_empty();
        let tried = if uses_account { self.both_lists() } else { access.secrets.clone() };
        let of_pod = self.of_pod(&tried, uses_account, place);
        let resolves_tag = self.pod.maker == Maker::Knative && self.reference.digest().is_none();
        let entry = match (of_pod, resolves_tag.then(|| self.of_knative(place)).flatten()) {
            (None | Some(Entry::Unchecked(_)), Some(finding @ Entry::Finding(_))) => finding,
            (of_pod, of_knative) => of_pod.or(of_knative)?,
        };
        Some(match entry {
            Entry::Finding(finding) if self.pod.is_partial => Unchecked::new(
                place.clone(),
                format!("{}; a template or a patch may change that", finding.problem),
            )
            .into(),
            _ if self.pod.maker == (Maker::Tekton { has_run: false }) => {
                self.unchecked(place, "its run, which would name the secrets, is not in the files")
            }
            entry => entry,
        })
    }

    fn of_pod(&self, tried: &[String], uses_account: bool, place: &Place) -> Option<Entry> {
        let each = || tried.iter().filter_map(|name| Some((name, self.standings.get(name)?)));
        if each().any(|(_, standing)| matches!(standing, Standing::Works(_))) {
            return None;
        }
        let unknown = each().find_map(|(name, standing)| match standing {
            Standing::Unknown(reason) => Some(format!("the Secret `{name}` {reason}")),
            _ => None,
        });
        let unknown = unknown.or_else(|| self.unknown_account().filter(|_| uses_account));
        if let Some(finding) = self.unlinked().filter(|_| unknown.is_none()) {
            return Some(finding.into());
        }
        let misplaced = each().find_map(|(name, standing)| match standing {
            Standing::Elsewhere(other) => Some(self.misplaced(name, other, place)),
            _ => None,
        });
        Some(match (misplaced, unknown) {
            (Some(finding), _) => finding.into(),
            (None, _)
                if tried.is_empty()
                    && (matches!(self.pod.access.account, Account::Default)
                        || self.unknown_account().is_none()) =>
            {
                self.unchecked(place, "no pull secret is named; the nodes may have one")
            }
            (None, Some(unknown)) => self.unchecked(place, &unknown),
            (None, None) => self.none_works(tried, place).into(),
        })
    }

    /// Knative resolves a tag itself, with the first login that matches and no other.
    fn of_knative(&self, place: &Place) -> Option<Entry> {
        let (name, Standing::Fails(fault)) = self.first.as_ref()? else { return None };
        let earlier = self.both_lists().into_iter().take_while(|it| it != name);
        let mut unknown = earlier.filter(|it| {
            matches!(self.standings.get(it), Some(Standing::Unknown(_) | Standing::Elsewhere(_)))
        });
        if let Some(unknown) = unknown.next() {
            return Some(self.unchecked(
                place,
                &format!(
                    "Knative tries only the first login, which the Secret \
                `{unknown}` may or may not have"
                ),
            ));
        }
        let problem = format!(
            "{}: Knative resolves its tag with the first login that matches, among the \
             pod's secrets and then \
             those of {}, and `{name}` {fault}",
            self.needs_login(),
            self.account_title(),
        );
        let remedy = format!(
            "renew `{name}`, remove it from imagePullSecrets, or put a secret that works first"
        );
        Some(Finding::error(Rule::PullSecret, place.clone(), problem).remedy(remedy).into())
    }

    /// The operators link `pullSecret` only to an account that they make themselves.
    fn unlinked(&self) -> Option<Finding> {
        let (Some((names, place)), Some(Lookup::Found(account))) =
            (&self.pod.access.unlinked, &self.account)
        else {
            return None;
        };
        let listed = self.of_account();
        let missing: Vec<&String> = names.iter().filter(|name| !listed.contains(name)).collect();
        let (secrets, title) = (quoted(&missing), self.account_title());
        let problem = format!(
            "{}: the pullSecret {secrets} never reaches the pod, as the operator does not \
             link it to {title}",
            self.needs_login()
        );
        let append = |name: &&String| {
            Some(Change::AddName {
                within: account.root().editable()?,
                list: "imagePullSecrets",
                name: (*name).clone(),
            })
        };
        (!missing.is_empty()).then(|| {
            Finding::error(Rule::PullSecret, place.clone(), problem)
                .remedy(format!("add {secrets} to the imagePullSecrets of {title}"))
                .mended_by(missing.iter().filter_map(append))
        })
    }

    /// The kubelet looks for a pull secret in the pod's own namespace only.
    fn misplaced(&self, name: &str, found: &str, place: &Place) -> Finding {
        let wanted = &self.namespace;
        let problem = format!(
            "{}: the Secret `{name}` is in the namespace `{found}`, and the pod in `{wanted}`",
            self.needs_login()
        );
        Finding::warning(Rule::PullSecret, place.clone(), problem)
            .remedy(format!("make a copy of it in `{wanted}`"))
    }

    fn none_works(&self, tried: &[String], place: &Place) -> Finding {
        let fault = |name: &String| match self.standings.get(name)? {
            Standing::Fails(fault) => Some(format!("`{name}` {fault}")),
            _ => None,
        };
        let faults = Vec::from_iter(tried.iter().filter_map(fault)).join("; ");
        let (title, registry) = (self.account_title(), self.reference.registry());
        let mut problem = format!(
            "{}, and no pull secret of the pod, with {title}, works: {faults}",
            self.needs_login()
        );
        let mut remedy = format!(
            "give it a Secret of the type kubernetes.io/dockerconfigjson with a working \
             login for {registry}"
        );
        let may_work = |name: &String| !tried.contains(name) && fault(name).is_none();
        let hidden: Vec<String> = self.of_account().into_iter().filter(may_work).collect();
        if !hidden.is_empty() {
            problem +=
                &format!("; the pod's own list hides the account's, which has {}", quoted(&hidden));
            remedy = format!(
                "add {} to the pod's imagePullSecrets, or remove that list",
                quoted(&hidden)
            );
        }
        Finding::error(Rule::PullSecret, place.clone(), problem).remedy(remedy)
    }

    fn unknown_account(&self) -> Option<String> {
        let reason = match self.account.as_ref()? {
            Lookup::Found(_) => return None,
            Lookup::Unknown(reason) => reason,
            Lookup::Absent => "does not exist yet",
            Lookup::Elsewhere(_) => "is not in the files",
        };
        Some(format!("{} {reason}", self.account_title()))
    }

    pub(crate) fn account_title(&self) -> String {
        let named =
            self.pod.access.account.name().map(|name| format!("the service account `{name}`"));
        named.unwrap_or_else(|| "the account that its operator makes".to_owned())
    }

    pub(crate) fn needs_login(&self) -> String {
        format!("{} needs a login", self.reference.name())
    }

    fn unchecked(&self, place: &Place, reason: &str) -> Entry {
        Unchecked::new(
            place.clone(),
            format!("{} needs a login, and {reason}", self.reference.registry()),
        )
        .into()
    }
}
