//! Takes a pod's connections to the ports of tekrun's machine, and sends them through a tunnel.

use std::fs::File;
use std::io::{self, BufReader};
use std::net::{SocketAddr, TcpListener};
use std::thread;

use crate::agent::{Reply, Tunnel, receive, send};

pub(super) fn serve(mut input: BufReader<File>, mut output: File) -> io::Result<()> {
    let addresses: Vec<SocketAddr> = receive(&mut input)?;
    let listen = |address: &SocketAddr| {
        TcpListener::bind(address).map_err(|error| format!("port {}: {error}", address.port()))
    };
    let listeners: Reply<Vec<_>> = addresses.iter().map(listen).collect();
    send(&mut output, &listeners.as_ref().map(|_| ()))?;

    let tunnel = Tunnel::new(output);
    for (listener, address) in listeners.into_iter().flatten().zip(addresses) {
        let tunnel = tunnel.clone();
        thread::Builder::new().spawn(move || {
            listener.incoming().flatten().for_each(|socket| tunnel.open(socket, address.port()));
        })?;
    }
    tunnel.serve(input, |_| Err(io::ErrorKind::ConnectionRefused.into()))
}
