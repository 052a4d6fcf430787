//! How long a fault lasts.

use super::Action;

impl Action {
    /// TOML allows `-5` and `nan`, and either would pass for a fault that ends at once.
    pub(super) fn has_impossible_length(&self) -> bool {
        match self {
            Self::Partition { seconds, .. }
            | Self::Weather { seconds, .. }
            | Self::Crash { seconds, .. }
            | Self::Pause { seconds, .. }
            | Self::FullDisk { seconds, .. }
            | Self::Restore { seconds, .. }
            | Self::EmptyDisk { seconds, .. }
            | Self::GpuFails { seconds, .. }
            | Self::Stranger { seconds, .. }
            | Self::Ambush { seconds, .. } => seconds.is_nan() || *seconds < 0.0,
            _ => false,
        }
    }
}
