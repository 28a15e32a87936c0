//! The `wheelkiln` program.

fn main() -> std::process::ExitCode {
    wheelkiln::main()
}
