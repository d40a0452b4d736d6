//! Real containers, started by each kind of caller that whoever runs this can become.
//!
//! Arguments that are not flags select the cases whose names contain them.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "this is a test and its harness")]

mod callers;
mod files;
mod fixture;
mod folders;
mod gateway;
mod lifetime;
mod machine;
mod nesting;
mod network;
mod terminals;
mod users;

use std::env;
use std::process::ExitCode;

use fixture::Fixture;

/// A case's name and body.
type Case = (&'static str, fn(&Fixture));

/// Lists a module's cases, which are async functions of a [`Fixture`].
macro_rules! cases {
    ($($name:ident),* $(,)?) => {
        pub(crate) const CASES: &[crate::Case] = &[$((
            concat!(module_path!(), "::", stringify!($name)),
            |fixture| crate::fixture::block_on($name(fixture)),
        )),*];
    };
}
pub(crate) use cases;

/// The variable that tells this program which of its parts to play.
const ROLE: &str = "TEKRUN_TEST_ROLE";

fn main() -> ExitCode {
    tekrun_sandbox::take_over();
    let passed = match env::var(ROLE).as_deref() {
        Ok("cases") => run_cases(),
        Ok("become-ordinary") => callers::become_ordinary(),
        Ok("hold-pod") => lifetime::hold_pod(),
        Ok("forbid-namespaces") => machine::forbid_namespaces(),
        Ok("emulate") => machine::emulate(),
        Ok("serve") => network::serve(),
        Ok("fetch") => network::fetch(),
        Ok("ping") => network::ping(),
        _ => callers::run_as_each(),
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run_cases() -> bool {
    let sandbox = tekrun_sandbox::enter().unwrap_or_else(|why| panic!("{why}; {}", why.remedy()));
    let filters: Vec<_> = env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let all = [
        files::CASES,
        folders::CASES,
        gateway::CASES,
        lifetime::CASES,
        machine::CASES,
        nesting::CASES,
        network::CASES,
        terminals::CASES,
        users::CASES,
    ];
    let mut passed = true;
    for (name, case) in all.concat() {
        if filters.is_empty() || filters.iter().any(|filter| name.contains(filter)) {
            let fixture = Fixture::new(sandbox.clone());
            // On its own thread a case may fail, or change its namespaces, and leave the rest be.
            let ok = std::thread::spawn(move || case(&fixture)).join().is_ok();
            println!("test {name} ... {}", if ok { "ok" } else { "FAILED" });
            passed &= ok;
        }
    }
    passed
}
