//! Whether a test may be ignored for lack of something that CI installs.

pub fn is_all_required() -> bool {
    std::env::var_os("GPUSPEC_TEST_REQUIRE_ALL").is_some_and(|value| value == "1")
}
