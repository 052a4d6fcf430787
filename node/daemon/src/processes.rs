//! Follows the processes that a local `run` leaves behind.
