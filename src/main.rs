fn main() -> std::process::ExitCode {
    backstitch::cli::main()
}
