//! The params that are given with `-p NAME=VALUE`, or in a file.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use tekrun_engine::Run;
use tekrun_model::{Param, ParamSpec, Value, ValueType};

use super::candidate::{Candidate, Origin, put, unknown_name};
use super::objects::place_of_name;
use super::{Piped, param_file};
use crate::args::RunArgs;
use crate::notice::Notice;

/// A value for a param. Text is read as the type that the param is declared with.
pub(super) struct Given {
    pub(super) name: String,
    pub(super) value: Value,
    /// The flag, or the line of a file.
    pub(super) origin: String,
}

/// Those of the files, and then those of the flags.
pub(super) fn gather(args: &RunArgs, piped: &mut Piped, notices: &mut Vec<Notice>) -> Vec<Given> {
    let of_files = args.input.param_files.iter().flat_map(|path| {
        let given = param_file::read(path, notices);
        piped.capture_params(path, &given);
        given
    });
    let of_flags = args.params.iter().map(|(name, text)| Given {
        name: name.clone(),
        value: text.as_str().into(),
        origin: format!("-p {name}"),
    });
    of_files.chain(of_flags).collect()
}

fn put_in(run: &mut Run, name: &str, value: Value) -> usize {
    let params = match run {
        Run::Task(run) => &mut run.spec.params,
        Run::Pipeline(run) => &mut run.spec.params,
        Run::Custom(run) => &mut run.spec.params,
    };
    put(params, Param { name: name.to_owned(), value }, |old| old.name == name)
}

/// The run with every param as it is written. That is enough to follow its own reference, which
/// then tells the types.
pub(super) fn tried_on(run: &Run, given: &[Given]) -> Run {
    let mut run = run.clone();
    given.iter().for_each(|it| _ = put_in(&mut run, &it.name, it.value.clone()));
    run
}

/// Gives each param to every run that takes it. Of two values for one name, the later wins.
pub(super) fn apply(given: &[Given], candidates: &mut [Candidate<'_>], notices: &mut Vec<Notice>) {
    for param in given {
        notices.extend(unknown_name(
            candidates,
            (&param.origin, "param", &param.name),
            |interface| interface.params.keys().map(String::as_str).collect(),
        ));
        notices.extend(candidates.iter_mut().try_for_each(|it| set(it, param)).err());
    }
    notices.extend(candidates.iter().filter_map(|candidate| missing(candidate, given)));
}

fn set(candidate: &mut Candidate<'_>, Given { name, value, origin }: &Given) -> Result<(), Notice> {
    let wanted = match &candidate.interface {
        Some(interface) => interface.params.get(name).copied(),
        // Only a cluster's resolver can tell. Until then the run's own value does, or this one.
        None => {
            let own = candidate.run.params().iter().find(|it| it.name == *name);
            Some(own.map_or(value, |it| &it.value).value_type())
        }
    };
    let Some(wanted) = wanted else { return Ok(()) };
    let value =
        value.as_str().map_or(Ok(value.clone()), |text| self::value(origin, text, wanted))?;
    let index = put_in(&mut candidate.run, name, value);
    candidate.credit("params", index, origin.clone());
    Ok(())
}

/// The value that a flag gives.
pub(super) fn value(flag: &str, text: &str, wanted: ValueType) -> Result<Value, Notice> {
    parse(text, wanted).map_err(|cause| {
        let forms = match wanted {
            ValueType::Array => r#"`a,b`, or as JSON: `["a", "b"]`"#,
            _ => r#"`k:v,k:v`, or as JSON: `{"k": "v"}`"#,
        };
        Notice::error(format!("{flag}: {cause}")).help(format!("write an {wanted} as {forms}"))
    })
}

fn parse(text: &str, wanted: ValueType) -> Result<Value, String> {
    fn json<T: DeserializeOwned>(text: &str) -> Result<T, String> {
        serde_json::from_str(text).map_err(|error| format!("this JSON does not fit: {error}"))
    }
    let is_json = text.trim_start().starts_with(['[', '{']);
    let items = || text.split(',').filter(|_| !text.is_empty());
    Ok(match wanted {
        ValueType::String => text.into(),
        ValueType::Array if is_json => Value::Array(json(text)?),
        ValueType::Array => Value::Array(items().map(str::to_owned).collect()),
        ValueType::Object if is_json => Value::Object(json(text)?),
        ValueType::Object => {
            let entry = |item: &str| match item.split_once(':') {
                Some((key, value)) => Ok((key.trim().to_owned(), value.trim().to_owned())),
                None => Err(format!("`{item}` has no `:` between a key and a value")),
            };
            Value::Object(items().map(entry).collect::<Result<_, _>>()?)
        }
    })
}

/// Lists every param that a bare Task or Pipeline still needs.
fn missing(candidate: &Candidate<'_>, given: &[Given]) -> Option<Notice> {
    let (Origin::Generated(definition), Some(interface)) = (candidate.origin, &candidate.interface)
    else {
        return None;
    };
    let is_missing =
        |it: &&ParamSpec| it.default.is_none() && given.iter().all(|given| given.name != it.name);
    let missing: Vec<&ParamSpec> = interface.declared_params.iter().filter(is_missing).collect();
    let needs = match missing.len() {
        0 => return None,
        1 => "1 param".to_owned(),
        count => format!("{count} params"),
    };
    let notice = Notice::error(format!("{} needs a value for {needs}", interface.subject));
    let notice = missing.iter().fold(notice, |notice, spec| notice.detail(describe(spec)));
    let flags: Vec<String> =
        missing.iter().map(|it| format!("-p {}={}", it.name, example(it))).collect();
    Some(notice.at(place_of_name(definition), "").help(format!("add {}", flags.join(" "))))
}

fn describe(spec: &ParamSpec) -> String {
    let mut text = format!("`{}` ({}", spec.name, spec.r#type.unwrap_or_default());
    if !spec.r#enum.is_empty() {
        text += &format!(", one of {}", spec.r#enum.join(", "));
    }
    match spec.description.split_whitespace().collect::<Vec<_>>().join(" ").as_str() {
        "" => text + ")",
        description => format!("{text}): {description}"),
    }
}

fn example(spec: &ParamSpec) -> String {
    match spec.r#type.unwrap_or_default() {
        ValueType::String => "VALUE".to_owned(),
        ValueType::Array => "A,B".to_owned(),
        ValueType::Object => {
            let keys = spec.properties.iter().flat_map(BTreeMap::keys);
            keys.map(|key| format!("{key}:VALUE")).collect::<Vec<_>>().join(",")
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::ValueType::{Array, Object, String};
    use super::parse;

    #[test]
    fn values_follow_the_declared_type() {
        for (text, wanted, value) in [
            ("[a,b]", String, json!("[a,b]")),
            ("", Array, json!([])),
            ("a,,b c", Array, json!(["a", "", "b c"])),
            (r#"["a,b"]"#, Array, json!(["a,b"])),
            ("url:https://a:1, k: v", Object, json!({"url": "https://a:1", "k": "v"})),
            (r#" {"k": "a,b"}"#, Object, json!({"k": "a,b"})),
        ] {
            assert_eq!(json!(parse(text, wanted).unwrap()), value);
        }
        for (text, wanted) in [("[1]", Array), ("[a", Array), ("{}", Array), ("k", Object)] {
            assert!(parse(text, wanted).is_err(), "{text}");
        }
    }
}
