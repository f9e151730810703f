use super::suite::{EVERY_FORMAT, FAILS, MANY, PASSES, SKIPS, look_green, project, read, report, run, timeless};
use crate::support::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        shards_are_even_and_merge_to_the_whole: [],
        a_lost_or_damaged_shard_fails_the_merge: [],
        shards_of_another_selection_do_not_fit: [],
        shards_of_other_work_do_not_fit: [],
        a_refused_command_leaves_no_green_report: [],
        a_spare_shard_passes_but_an_empty_selection_does_not: [],
        a_shard_without_its_device_fails_the_merge: [],
        a_wrong_shard_is_refused: [],
    ]
}

fn shards_are_even_and_merge_to_the_whole() {
    let project = project(&[MANY, FAILS, SKIPS]);
    let whole = run(&project, "");
    for shard in 1..=3 {
        let outcome = run(&project, &format!("--shard {shard}/3 --json {shard}.json"));
        assert!(matches!(outcome.results().len(), 4 | 5), "{outcome}");
    }
    report(&project, "3.json 1.json --json part.json").exits(1);
    let merged = report(&project, "part.json 2.json --json -");
    merged.exits(1).prints("FAIL a::bad").prints("11 passed, 1 failed, 1 skipped");
    assert_eq!(timeless(&merged.report), timeless(&whole.report));
    assert_eq!((&merged.report["devices"], &merged.report["complete"]), (&whole.report["devices"], &true.into()));
}

fn a_lost_or_damaged_shard_fails_the_merge() {
    let project = project(&[MANY]);
    for shard in 1..=2 {
        run(&project, &format!("--shard {shard}/2 --json {shard}.json")).exits(0);
    }
    project.write("cut.json", &read(&project, "2.json")[..300]);
    for (files, code, text) in [
        ("1.json", 1, "shard 2/2 is missing"),
        ("1.json 1.json", 1, "is a duplicate"),
        ("1.json cut.json", 2, "cut.json is empty or cut short"),
        ("1.json 9.json", 2, "9.json cannot be read"),
    ] {
        report(&project, &format!("1.json 2.json {EVERY_FORMAT}")).all_passed(11);
        assert_eq!(look_green(&project), [true; 3]);
        let outcome = report(&project, &format!("{files} {EVERY_FORMAT}"));
        assert_eq!(outcome.exits(code).prints(text).report["complete"], false);
        assert_eq!(look_green(&project), [false; 3]);
    }
    let first = read(&project, "1.json");
    report(&project, "1.json cut.json --json 1.json").exits(2);
    assert_eq!(read(&project, "1.json"), first);
}

fn shards_of_another_selection_do_not_fit() {
    let project = project(&[MANY, PASSES]);
    run(&project, "--shard 1/2 --json 1.json").exits(0);
    run(&project, "--shard 2/2 --json 2.json --skip good").exits(0);
    report(&project, "1.json 2.json").exits(1).prints("other shards differ");
}

fn shards_of_other_work_do_not_fit() {
    // Only the first shard's trial names the kernel's file, and only on another device.
    let spec = r#"include "lib.kdl"
        kernel k { cuda file="k.cu"; }
        check first { buffer x u8 n fill=1; if cuda { launch k x grid=1 block=1; }; expect x 1; }
        check second { buffer x u8 n fill=1; expect x 1; }"#;
    let files = [("a.kdl", spec), ("lib.kdl", "let n 4\n"), ("k.cu", "__global__ void k(char* x) {}\n")];
    let project = project(&[]);
    let restore = || files.iter().for_each(|(name, text)| project.write(name, text));
    let merge_with = |options: &str| {
        run(&project, &format!("--shard 2/2 --json 2.json {options}")).exits(0);
        report(&project, "1.json 2.json")
    };
    restore();
    run(&project, "--shard 1/2 --json 1.json").exits(0);
    for options in ["--set n=5", "--bench", "--runtime driver"] {
        merge_with(options).exits(1).prints("other shards differ");
    }
    for (name, text) in files {
        project.write(name, text.replace('\n', "\r\n"));
        merge_with("").exits(0);
        project.write(name, text.replace(['4', '1'], "2").replace("char", "int"));
        merge_with("").exits(1).prints("other shards differ");
        restore();
    }
}

fn a_refused_command_leaves_no_green_report() {
    let project = project(&[PASSES]);
    let green = || {
        run(&project, EVERY_FORMAT).exits(0);
        project.write("old.json", read(&project, "run.json"));
    };
    for bad in ["--nonsense", "--device gup", "--seed=x", "--shard 3/2", "--no-new-skips", "--timeout"] {
        green();
        assert_eq!(run(&project, &format!("{bad} {EVERY_FORMAT}")).exits(2).report["complete"], false, "{bad}");
        assert_eq!(look_green(&project), [false; 3], "{bad}");
    }
    green();
    report(&project, &format!("old.json --nonsense {EVERY_FORMAT}")).exits(2);
    assert_eq!(look_green(&project), [false; 3]);
    green();
    project.gpuspec(["run", "--nonsense"]).env("GPUSPEC_JUNIT", "run.xml").run().exits(2);
    assert_eq!(look_green(&project), [false, true, true]);

    // What may be an input is never lost, and asking for help changes nothing.
    green();
    let before = [read(&project, "run.json"), read(&project, "a.kdl")];
    run(&project, &format!("--help {EVERY_FORMAT}")).exits(0);
    run(&project, "--baselin=run.json --json run.json").exits(2);
    run(&project, &format!("--baseline run.json {EVERY_FORMAT}")).exits(2);
    assert_eq!(look_green(&project), [false; 3]);
    run(&project, "--nonsense --junit run.json --html a.kdl").exits(2);
    report(&project, "--json run.json").exits(2);
    report(&project, "run.json --nonsense --json ./run.json").exits(2);
    assert_eq!([read(&project, "run.json"), read(&project, "a.kdl")], before);
}

fn a_spare_shard_passes_but_an_empty_selection_does_not() {
    let project = project(&[PASSES]);
    for shard in 1..=2 {
        run(&project, &format!("--shard {shard}/2 --json {shard}.json")).exits(0);
    }
    report(&project, "1.json 2.json --json -").all_passed(1);
    run(&project, &format!("--shard 2/2 --device cuda:99 {EVERY_FORMAT}")).exits(3).prints("it did not start");
    assert_eq!(look_green(&project), [false; 3]);
    run(&project, &format!("--shard 1/2 --filter nothing {EVERY_FORMAT}")).exits(3);
    assert_eq!(look_green(&project), [false; 3]);
}

fn a_shard_without_its_device_fails_the_merge() {
    let project = project(&[MANY]);
    run(&project, "--shard 1/2 --json 1.json").exits(0);
    project.gpuspec(["run", "a.kdl", "--device", "cuda:99", "--shard", "2/2", "--json", "2.json"]).run().exits(3);
    report(&project, "1.json 2.json").exits(1).prints("shard 2/2 is missing");
}

fn a_wrong_shard_is_refused() {
    let project = project(&[PASSES]);
    for shard in ["0/2", "3/2", "1/0", "1", "a/b"] {
        run(&project, &format!("--shard {shard}")).exits(2).prints("--shard");
    }
}
