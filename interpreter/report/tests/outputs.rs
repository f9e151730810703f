use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use super::samples::run;
use crate::report::model::{Report, Status};
use crate::report::{Baseline, Outputs, json};

fn passed() -> Report {
    run("n1", 1, &[("a", Status::Passed)])
}

fn to(json: impl AsRef<Path>, html: impl AsRef<Path>) -> Outputs {
    Outputs { json: Some(json.as_ref().into()), html: Some(html.as_ref().into()), ..Outputs::default() }
}

#[test]
fn one_place_takes_one_report_under_any_name() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    symlink("a", at("link")).unwrap();
    for outputs in [to("-", "-"), to("-", "/dev/stdout"), to("a", "./a"), to(at("a"), at("link"))] {
        assert!(outputs.validate().unwrap_err().contains("--json and --html both write to"), "{outputs:?}");
    }
    assert_eq!(to("-", "a").validate(), Ok(()));
    assert!(to("-", "a").uses_stdout() && !to("b", "a").uses_stdout());
}

#[test]
fn an_input_is_not_taken_for_the_output() {
    assert!(to("sine.kdl", "a").validate().unwrap_err().contains("looks like a spec"));
    assert!(to("a", "night.json").validate().unwrap_err().contains("looks like a JSON report"));
}

#[test]
fn beginning_leaves_nothing_green() {
    let folder = tempfile::tempdir().unwrap();
    let (data, page) = (folder.path().join("a.json"), folder.path().join("a.html"));
    to(&data, &page).finish(&passed()).unwrap();
    assert_eq!(json::load(&data), Ok(passed()));
    to(&data, &page).begin(&run("n1", 2, &[])).unwrap();
    assert!(!json::load(&data).unwrap().complete);
    assert!(fs::read_to_string(page).unwrap().contains("<title>gpuspec: Incomplete"));
    assert!(Baseline::load(&data, false).unwrap_err().contains("finished no check"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn a_file_is_replaced_behind_its_link_with_its_permissions() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    fs::write(at("old"), "old").unwrap();
    let usual = fs::metadata(at("old")).unwrap();
    fs::set_permissions(at("old"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("old", at("link")).unwrap();
    symlink("new", at("dangling")).unwrap();
    to(at("link"), at("dangling")).finish(&passed()).unwrap();
    assert!(at("link").is_symlink() && at("dangling").is_symlink());
    assert_eq!(json::load(&at("old")), Ok(passed()));
    let replaced = fs::metadata(at("old")).unwrap();
    assert!(replaced.mode() & 0o777 == 0o640 && replaced.ino() != usual.ino());
    assert_eq!(fs::metadata(at("new")).unwrap().mode(), usual.mode());
}

#[test]
fn a_bad_path_is_found_at_the_start_and_spares_the_rest() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    for (bad, why) in [(at("no/a.json"), "its folder does not exist"), (folder.path().into(), "directory")] {
        let error = to(&bad, at("page")).begin(&passed()).unwrap_err();
        assert!(error.starts_with("cannot write the --json report to") && error.contains(why), "{error}");
        fs::remove_file(at("page")).unwrap();
    }
}
