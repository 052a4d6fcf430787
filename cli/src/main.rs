fn main() -> std::process::ExitCode {
    match std::env::args().nth(1).as_deref() {
        Some("nvml-reader") => gpushare_daemon::sensors::nvml_reader(),
        _ => std::process::ExitCode::from(2),
    }
}
