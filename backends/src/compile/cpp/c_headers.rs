//! The C headers that device code commonly includes. The run-time compilers have their functions built in, and lack
//! the headers themselves.

const HEADERS: [(&str, &str); 9] = [
    ("float", include_str!("c_headers/float.h")),
    ("limits", include_str!("c_headers/limits.h")),
    ("math", include_str!("c_headers/math.h")),
    ("stdint", include_str!("c_headers/stdint.h")),
    ("stddef", include_str!("c_headers/stddef.h")),
    ("stdio", "#include <stddef.h>\nnamespace std { using ::printf; }\n"),
    ("stdlib", "#include <stddef.h>\nnamespace std { using ::abs; }\n"),
    ("string", "#include <stddef.h>\nnamespace std { using ::memcpy; using ::memset; }\n"),
    // Every program has `assert` already.
    ("assert", "\n"),
];

/// Each header's text, under its C name and its C++ name.
pub(super) fn all() -> impl Iterator<Item = (String, &'static str)> {
    HEADERS.into_iter().flat_map(|(stem, text)| [(format!("{stem}.h"), text), (format!("c{stem}"), text)])
}
