fn main() -> std::process::ExitCode {
    gpushare::main()
}
