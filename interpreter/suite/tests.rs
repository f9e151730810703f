use super::Selection;
use crate::sample::Sample;

fn names(sample: &Sample, paths: &[&str], selection: &Selection) -> Vec<String> {
    sample.gather(paths, selection).unwrap().chosen.into_iter().map(|trial| trial.name).collect()
}

#[test]
fn names_come_from_the_path_and_the_parameters_as_written() {
    let odd = r#"check "odd sizes" { each n 0x21 "1 << 4"; cases { half t=f16; }; each k 1.50; assert cpu; }"#;
    let chips = r#"check chips { each chip "targets('gfx94*')" sm_90; assert cpu; }"#;
    let sample = Sample::new(chips).file("memory/copy.kdl", odd).file("memory/notes.txt", "{");
    let all = names(&sample, &["."], &Selection::default());
    assert_eq!(
        all[..2],
        ["memory::copy::odd sizes[n=0x21,half,k=1.50]", "memory::copy::odd sizes[n=1 << 4,half,k=1.50]"]
    );
    assert_eq!(all[all.len() - 2..], ["spec::chips[chip=gfx942]", "spec::chips[chip=sm_90]"]);
    assert_eq!(names(&sample, &["memory/copy.kdl"], &Selection::default())[0], "copy::odd sizes[n=0x21,half,k=1.50]");
}

#[test]
fn tags_hold_for_their_check_block_or_file() {
    let sample = Sample::new(
        "check a { assert cpu; if cuda { tags own; }; }
        if cuda { check b { assert cpu; }; tags block; }
        if hip { tags chosen; }
        steps s { tags never; }
        tags file",
    );
    for (tag, wanted) in [("own", "a"), ("block", "b"), ("chosen", "ab"), ("file", "ab"), ("never", "")] {
        let selection = Selection { tag: vec![tag.to_owned()], ..Selection::default() };
        assert_eq!(names(&sample, &["."], &selection).concat().replace("spec::", ""), wanted, "{tag}");
    }
}

#[test]
fn filters_match_parts_or_whole_names() {
    let sample = Sample::new("check a { assert cpu; }; check ab { assert cpu; }; check b { assert cpu; }");
    let texts = |text: &str| text.split_whitespace().map(str::to_owned).collect();
    for (filter, skip, exact, wanted) in [
        ("::a", "", false, "a ab"),
        ("::a ::b", "ab", false, "a b"),
        ("spec::a", "", true, "a"),
        ("", "a spec::b", true, "a ab"),
    ] {
        let selection = Selection { filter: texts(filter), skip: texts(skip), exact, ..Selection::default() };
        assert_eq!(names(&sample, &["."], &selection).join(" ").replace("spec::", ""), wanted);
    }
}
