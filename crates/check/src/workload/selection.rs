//! Which nodes a pod asks for.

use std::collections::BTreeSet;

use tekrun_diagnosis::Platform;
use tekrun_engine::placement::{ARCHITECTURE, OS};
use tekrun_model::kubernetes::PodSpec;

use crate::Place;
use crate::fleet::Fleet;
use crate::load::Field;
use crate::text::holds_variable;

const REQUIRED: &str =
    "nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";

#[derive(Clone, Default)]
pub(crate) struct Selection {
    /// What every node must meet.
    demands: Vec<Demand>,
    /// Alternatives, of which a node must meet one if there are any.
    terms: Vec<Vec<Demand>>,
    /// What else it selects on, which the files cannot match with architectures.
    other: Option<String>,
    /// The same for a cluster's nodes, unless it has a part that is not known.
    spec: Option<Box<PodSpec>>,
}

/// A requirement on a node's architecture or operating system.
#[derive(Clone)]
struct Demand {
    is_architecture: bool,
    operator: String,
    values: Vec<String>,
    place: Place,
}

/// Where a pod may land.
pub(crate) struct Landing {
    /// Where no node is known, those that the pod names, which may be none.
    pub(crate) platforms: BTreeSet<Platform>,
    /// A label that may keep it off some of them.
    pub(crate) other: Option<String>,
    /// Where it rules out every node, if it does.
    pub(crate) exclusion: Option<Place>,
}

impl Demand {
    fn holds(&self, platform: &Platform) -> bool {
        let own = if self.is_architecture { &platform.architecture } else { &platform.os };
        match &*self.operator {
            "In" => self.values.contains(own),
            "NotIn" => !self.values.contains(own),
            operator => operator == "Exists",
        }
    }
}

impl Selection {
    pub(super) fn of_pod(spec: Field<'_>) -> Self {
        let mut selection =
            Self::of(spec.get("nodeSelector"), spec.get("affinity"), spec.get("tolerations"));
        if let Some(node) = spec.str("nodeName") {
            selection.other.get_or_insert_with(|| "nodeName".to_owned());
            selection.spec.iter_mut().for_each(|spec| spec.node_name = Some(node.to_owned()));
        }
        selection
    }

    pub(super) fn of(
        selector: Option<Field<'_>>,
        affinity: Option<Field<'_>>,
        tolerations: Option<Field<'_>>,
    ) -> Self {
        let spec = PodSpec {
            node_selector: selector.and_then(Field::decode),
            affinity: affinity.and_then(Field::decode),
            tolerations: tolerations.and_then(Field::decode),
            ..PodSpec::default()
        };
        let mut selection = Self { spec: Some(Box::new(spec)), ..Self::default() };
        // A template or a variable may stand for a whole mapping.
        if [selector, affinity].into_iter().flatten().any(|it| it.scalar().is_some()) {
            selection.doubt("a variable");
        }
        for (key, value) in selector.into_iter().flat_map(Field::entries) {
            selection.require(key, vec![value]);
        }
        for term in affinity.into_iter().flat_map(|it| it.list(REQUIRED)) {
            let expressions =
                Vec::from_iter(term.list("matchExpressions").chain(term.list("matchFields")));
            let demand = |it: &Field<'_>| {
                selection.demand(
                    it.str("key")?,
                    it.str("operator")?,
                    it.list("values").collect(),
                    *it,
                )
            };
            let demands = expressions.iter().filter_map(demand).collect();
            // An empty term matches no node.
            selection.terms.extend((!expressions.is_empty()).then_some(demands));
        }
        selection
    }

    /// Requires a label to have one of these values.
    pub(super) fn require(&mut self, key: &str, values: Vec<Field<'_>>) {
        let demand =
            values.first().copied().and_then(|first| self.demand(key, "In", values, first));
        self.demands.extend(demand);
    }

    /// Requires a label to have one of the values in a string, between its commas.
    pub(super) fn require_listed(&mut self, key: &str, values: Field<'_>) {
        let split =
            |it: &String| Vec::from_iter(it.split(',').map(|value| value.trim().to_owned()));
        let demand = self.demand(key, "In", vec![values], values);
        self.demands.extend(
            demand.map(|it| Demand { values: it.values.iter().flat_map(split).collect(), ..it }),
        );
        self.spec = None;
    }

    /// Notes that it selects on something which is not known.
    fn doubt(&mut self, what: &str) {
        self.other.get_or_insert_with(|| what.to_owned());
        self.spec = None;
    }

    fn demand(
        &mut self,
        key: &str,
        operator: &str,
        values: Vec<Field<'_>>,
        whole: Field<'_>,
    ) -> Option<Demand> {
        let label = key.strip_prefix("beta.").unwrap_or(key);
        let texts: Vec<String> = values.iter().filter_map(|value| value.scalar()).collect();
        if holds_variable(key) || texts.iter().any(|text| holds_variable(text)) {
            self.doubt(&format!("a variable in `{key}`"));
        } else if [ARCHITECTURE, OS].contains(&label) {
            let place = values
                .first()
                .and_then(|it| it.text())
                .map_or_else(|| whole.place(), |it| it.place(0..usize::MAX));
            return Some(Demand {
                is_architecture: label == ARCHITECTURE,
                operator: operator.to_owned(),
                values: texts,
                place,
            });
        } else {
            self.other.get_or_insert_with(|| format!("the label `{key}`"));
        }
        None
    }

    fn all(&self) -> impl Iterator<Item = &Demand> {
        self.demands.iter().chain(self.terms.iter().flatten())
    }

    fn allows(&self, platform: &Platform) -> bool {
        let meets = |demands: &Vec<Demand>| demands.iter().all(|demand| demand.holds(platform));
        meets(&self.demands) && (self.terms.is_empty() || self.terms.iter().any(meets))
    }

    /// Whether it says anything of architectures.
    pub(crate) fn selects_architecture(&self) -> bool {
        self.all().any(|demand| demand.is_architecture)
    }

    fn named(&self, is_architecture: bool) -> impl Iterator<Item = &String> {
        let lists = self
            .all()
            .filter(move |it| it.is_architecture == is_architecture && it.operator == "In");
        lists.flat_map(|demand| &demand.values)
    }

    /// The operating system that it is for.
    fn system(&self) -> &str {
        let may_be_linux = self.named(false).any(|name| name == "linux");
        self.named(false).next().filter(|_| !may_be_linux).map_or("linux", String::as_str)
    }

    pub(crate) fn landing(&self, fleet: Fleet<'_>) -> Landing {
        let mut real = self.spec.as_ref().map(|spec| fleet.admitting(spec)).unwrap_or_default();
        real.retain(|platform| self.allows(platform) && platform.os == self.system());
        if !real.is_empty() {
            return Landing { platforms: real, other: None, exclusion: None };
        }
        let nodes =
            Vec::from_iter(fleet.platforms().into_iter().filter(|it| it.os == self.system()));
        let named = self.named(true).map(|name| Platform::new(self.system(), name, None));
        let candidates = if nodes.is_empty() { named.collect() } else { nodes.clone() };
        let platforms: BTreeSet<_> = candidates.into_iter().filter(|it| self.allows(it)).collect();
        let excludes =
            |demand: &&Demand| demand.is_architecture && nodes.iter().any(|it| !demand.holds(it));
        let exclusion = self.all().find(excludes).filter(|_| platforms.is_empty());
        Landing {
            exclusion: exclusion.map(|it| it.place.clone()),
            platforms,
            other: self.other.clone(),
        }
    }
}
