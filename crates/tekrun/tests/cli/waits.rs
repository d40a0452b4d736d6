//! A command that waits for a server says so.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use rustix::process::Signal;

use crate::support::{Project, object};

/// A server that answers every request with one byte a second, for ever.
fn trickling_server() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            std::thread::spawn(move || {
                let _ = client.read(&mut [0; 8192]);
                let _ = client.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 100000\r\n\r\n");
                while client.write_all(b" ").is_ok() {
                    std::thread::sleep(Duration::from_secs(1));
                }
            });
        }
    });
    address
}

#[test]
fn a_pull_a_lookup_and_a_resolver_each_say_what_they_wait_for() {
    let server = trickling_server();
    let project = Project::new();
    let steps = format!("{{steps: [{{image: '{server}/app:1', command: [/app]}}]}}");
    project.write("task.yaml", object("Task", "t", &steps));
    let url = format!("{{name: url, value: 'http://{server}/task.yaml'}}");
    let reference = format!("{{taskRef: {{resolver: http, params: [{url}]}}}}");
    project.write("run.yaml", object("TaskRun", "r", &reference));

    let commands = [
        (["run", "task.yaml"], format!("still pulling {server}/app:1")),
        (["check", "task.yaml"], format!("still waiting for the registry {server}")),
        (["run", "run.yaml"], "from the resolver `http` after".to_owned()),
    ];
    for (mut command, notice) in commands.map(|(args, notice)| (project.start(&args), notice)) {
        command.wait_for(&notice);
        command.signal(Signal::KILL);
        command.finish();
    }
}
