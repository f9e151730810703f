//! The `gpuspec` program.

#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    gpuspec::__private::program()
}
