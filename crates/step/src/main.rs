//! The static program that tekrun's controller puts into each pod.

#[cfg(target_os = "linux")]
fn main() -> std::process::ExitCode {
    tekrun_step::agent::take_over();
    tekrun_step::run_in_pod()
}

#[cfg(not(target_os = "linux"))]
fn main() -> Result<(), &'static str> {
    Err("this program runs in Linux containers only")
}
