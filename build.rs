fn main() {
    // The binary carries the suites, so a new spec must rebuild it.
    println!("cargo::rerun-if-changed=specs");
}
