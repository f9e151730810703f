//! Snapshots for this crate's own tests.

/// Compares `text` with `snapshots/FOLDER/NAME.snap`.
pub(crate) fn assert(folder: &str, name: &str, text: &str) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("snapshots").join(folder);
    insta::with_settings!({ snapshot_path => path, prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text);
    });
}
