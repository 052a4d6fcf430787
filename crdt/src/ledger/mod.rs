//! Ledgers: Automerge documents whose source of truth is a log of signed changes.
//!
//! A change goes from [`SignedChange`] to [`VerifiedChange`] before Automerge parses a byte of it, and the
//! ledgers take nothing else.

mod change;
mod columns;
mod document;
mod lab;
mod replica;
mod writer;

pub use change::{Header, LedgerId, Rejection, SignedChange, VerifiedChange};
pub use lab::LabLedger;
pub use replica::{Replica, Update};
pub use writer::Writer;
