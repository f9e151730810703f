fn main() -> std::process::ExitCode {
    gpuspec::__private::program()
}
