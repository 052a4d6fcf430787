//! Reads the GPUs and the machine.

/// The body of the hidden `gpushare nvml-reader` command.
pub fn nvml_reader() -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
