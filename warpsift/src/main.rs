fn main() -> std::process::ExitCode {
    warpsift::command::main(std::env::args_os()).into()
}
