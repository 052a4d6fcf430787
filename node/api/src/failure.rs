//! Why a call was refused, and what to do next.

use serde::{Deserialize, Serialize};

use crate::Reason;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[error("{cause}; {next_step}")]
pub struct Failure {
    pub kind: FailureKind,
    /// May quote what a user or a peer wrote, so escape it for wherever it is shown.
    pub cause: String,
    pub next_step: String,
    /// For [`FailureKind::Unavailable`]: what stands in the way.
    pub reason: Option<Box<Reason>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The call is wrong in itself, or asks for what no host has.
    Invalid,
    NotFound,
    Forbidden,
    /// No GPUs are free for a request that would not wait.
    Unavailable,
    /// A stated limit was reached.
    Limit,
    /// A daemon could not be reached or is not ready. Nothing was changed.
    Unreachable,
    /// The call went out and no answer came, so it may or may not have taken effect.
    InDoubt,
    #[serde(other)]
    Failed,
}

impl Failure {
    /// Names the field, key or line that it is about.
    pub fn about(self, what: impl std::fmt::Display) -> Self {
        Self { cause: format!("{what}: {}", self.cause), ..self }
    }
}

impl FailureKind {
    pub fn because(self, cause: impl Into<String>, next_step: impl Into<String>) -> Failure {
        Failure { kind: self, cause: cause.into(), next_step: next_step.into(), reason: None }
    }

    pub fn exit_status(self) -> u8 {
        match self {
            Self::Invalid => 2,
            Self::Unavailable => 3,
            _ => 1,
        }
    }
}
