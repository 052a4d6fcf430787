//! The libp2p side: connections to members, and streams from laptops.
