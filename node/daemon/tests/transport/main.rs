//! The network, the client protocol and the laptop's client, over real sockets on loopback.

mod laptops;
mod links;
mod local_clients;
mod strangers;
mod support;
