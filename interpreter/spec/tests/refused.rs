use std::fs;
use std::sync::Arc;

use super::support::{parse, samples, snapshot};
use crate::spec::{self, Location, Problem, SourceFile, Span, render};

/// These are well formed: only the planner can find their faults.
const PLANNED: [&str; 7] = [
    "caret",
    "checks-nothing",
    "empty-range",
    "integer-division",
    "never-reads",
    "reference-of-a-source-kernel",
    "too-many-trials",
];

#[test]
fn samples_are_refused_with_their_hints() {
    let mut shown = String::new();
    for path in samples("refused") {
        let planned = PLANNED.iter().any(|name| path.file_stem().unwrap() == *name);
        let problems = spec::load(&Location::Disk(path.clone())).err().unwrap_or_default();
        assert_eq!(problems.len(), usize::from(!planned), "{path:?}: {problems:?}");
        shown += &render(&problems, false);
    }
    snapshot("samples", &shown);
}

/// Each text has one fault.
fn diagnostics(texts: impl IntoIterator<Item = String>) -> String {
    let one = |text: String| {
        let problems = parse(&text).expect_err(&text);
        assert!(problems.len() == 1 && problems[0].help.is_some(), "{text}: {problems:?}");
        render(&problems, false)
    };
    texts.into_iter().map(one).collect()
}

fn in_check(steps: &str) -> impl Iterator<Item = String> {
    steps.trim().lines().map(|step| format!("check c {{\n{}\n}}", step.trim()))
}

#[test]
fn slips_of_the_text() {
    let steps = r##"
        let a #True
        let a #null
        let a 1.5f
        let a .5
        let a 010
        let a 0xg
        let a 1e999
        let a 1000000000000000000000000000000000000000
        let a 2*n
        let a f(x)
        each n [1 2]
        skip 'two words'
        skip "open
        skip "a"b
        write x file="C:\data"
        write x file={dir}/x.npy
        if n == 4
        launch k (u32)
        (u32)sync
        grid=4
        1 2 3
        $
        sync */
        sync \ s
        repeat 2 {} as=k"##;
    let files = [
        "check c\n{\n}",
        "}",
        "/* open",
        "/-",
        "let a \"\"\"\nopen",
        "let a \"\"\"a\"\"\"",
        "let a \"\"\"\n  a\"\"\"",
        "let a \"\"\"\n a\n  \"\"\"",
        "let a \"\u{1b}[31m\"",
        "let a\u{202e} 1",
    ];
    snapshot("text", &diagnostics(in_check(steps).chain(files.map(String::from))));
}

#[test]
fn slips_of_the_grammar() {
    let steps = r##"
        frobnicate
        check inner {}
        values 1
        repeat 2 { each n 1; }
        else {}
        if a; else {}
        if a {}; else if b {}
        if a {}; else-if b
        if n > 4
        if n != 4
        if n=4
        let n = 4
        let my-name 4
        each n
        each n in 1 2
        cases {}
        cases { a my-name=1; }
        sync {}
        repeat 2
        buffer x f32
        buffer x f32 4 KiB
        buffer x f32 4 bytes=16
        buffer x f32 (u32)4
        buffer x f32 fill=1 { values 1; }
        buffer x f32 {}
        buffer x f32 { values 1; bits 1; }
        write x
        write x file="a\sb"
        write x file="a\u{7}"
        expect x 1 that=b
        expect x that=b abs=1
        expect x 1 bitwise=#true ulp=1
        expect x 1 bitwise
        expect x 1 atol=1
        expect x 1 on=gpu
        sync fails=compiler
        sync message="m"
        sync fails=fault message=""
        xfail kind=spec
        bench at-least=1 {}
        launch k { define; }
        launch k { if cuda; }"##;
    let files = [
        "sync",
        "check 'c' {}",
        "check \"a\\nb\" {}",
        "kernel k {}",
        "kernel k { cpp; }",
        "kernel k { cpp a file=b; }",
    ];
    snapshot("grammar", &diagnostics(in_check(steps).chain(files.map(String::from))));
}

#[test]
fn every_problem_of_a_file_is_reported_in_order() {
    let problems = parse("check c {\n bufer x\n if a/b {}\n else { let a nan; }\n expect x 1 tol=1 ulp=1 ulp=2\n}");
    let places: Vec<String> = problems.unwrap_err().iter().map(|it| it.span.as_ref().unwrap().text().into()).collect();
    assert_eq!(places, ["bufer", "a/b", "nan", "tol", "ulp"]);
}

#[test]
fn limits_are_refused() {
    let last = |text: String| parse(&text).unwrap_err().pop().unwrap().message;
    assert!(last(format!("{}{}", "if a {".repeat(65), "}".repeat(65))).contains("64 levels"));
    assert!(last("a /-{".repeat(100_000)).contains("64 levels"));
    assert!(last("/*".repeat(100_000)).contains("not closed"));
    assert!(last("1\n".repeat(100_000)).contains("no further"));

    let file = tempfile::NamedTempFile::new().unwrap();
    for (size, fits) in [(4 << 20, true), ((4 << 20) + 1, false)] {
        fs::write(&file, " ".repeat(size)).unwrap();
        assert_eq!(spec::load::read_bytes(&Location::Disk(file.path().into())).is_ok(), fits);
    }
}

#[test]
fn rendering_is_bounded_and_safe() {
    let text = format!("a\r\n{0}\u{1b}[2J here{0}", "é".repeat(100_000));
    let at = text.find("here").unwrap();
    let file = Arc::new(SourceFile::new(Location::Disk("a\u{7}.kdl".into()), text));
    let span = Span { file, range: at..at + 4 };
    let mut problems = vec![Problem::new("a warning").warning(), Problem::at(&span, "\u{1b}[2J").help("\r")];
    problems.push(problems[1].clone());
    snapshot("rendering", &render(&problems, false));

    problems.extend((0..22).map(|number| Problem::new(number.to_string())));
    let shown = render(&problems, false);
    assert!(shown.matches('×').count() == 20 && shown.ends_with("and 4 more\n"), "{shown}");
    assert!(!shown.contains(|c: char| c.is_control() && c != '\n'));
    assert!(render(&problems, true).contains('\u{1b}'));
}
