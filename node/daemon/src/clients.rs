//! Serves clients, on the local socket and on streams from laptops.
