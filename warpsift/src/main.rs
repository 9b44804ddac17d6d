/// It takes memory in huge pages. Page faults are otherwise half the time of a small check.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    warpsift::command::main(std::env::args_os()).into()
}
