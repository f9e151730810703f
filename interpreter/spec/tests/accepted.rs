use super::support::{parse, samples};
use crate::spec::{self, Literal, Location, Node};

fn outline(nodes: &[Node]) -> String {
    let line = |node: &Node| {
        let args = node.args.iter().map(|arg| format!(" {}", arg.text()));
        let props = node.props.iter().map(|prop| format!(" {}={}", prop.name, prop.value.text()));
        let block = node.block.as_ref().map(|block| format!(" {{{}}}", outline(block)));
        format!("{}{};", node.name, args.chain(props).chain(block).collect::<String>())
    };
    nodes.iter().map(line).collect()
}

#[test]
fn the_samples_have_their_steps() {
    let samples = samples("accepted");
    assert_eq!(samples.len(), 4);
    for path in samples {
        let nodes = spec::load(&Location::Disk(path)).unwrap();
        assert_eq!(outline(nodes[0].children()), "buffer x f32 8 fill=i;compute x x * 2;expect x 2 * x;");
    }
}

#[test]
fn every_form_parses() {
    let text = r##"
        include "lib/common.kdl"; tags a b; timeout 5; let n 4; xfail kind=crash reason="r"
        target gfx1300 like=gfx1201 { max_vmcnt 127; has v_new_op; instruction v_op latency=2; }
        kernel k { if gfx942 { hip file="k.hip" entry="k<float>" options=""; }; else { cpp #"\n"#; }; }
        steps s { poison x; if cuda reason="r"; }
        if cuda { check c {}; }
        check c {
            each t f32 f16; cases { a n=1; "b c" n=2; else n=3; }
            stream s; buffer x t 2 2 { values 1 #nan; values #-inf "1 / 3.0"; }
            buffer y u8 bytes="1 MiB" fails=allocation message="m" unobserved="u"
            write x file="x.npy" stream=s; memset x 0 stream=s; copy x y; sync s; sync fails=fault
            compute x "x + 1" grid=1 block=2; do s n=3
            launch k x (u32)n (t)"n + 1" grid="4, 2" shared=8 { define N=n; if cuda { options "-O3"; }; }
            repeat 2 as=k { bench bytes=8 at-least="1 GB" { launch iota x start=0 step=1; }; }
            if a {}; else-if b {}; else { skip "r"; }
            expect x i bitwise=#false ulp=1 on=host; expect x that="got(x) > 0" outliers=1 sample=9; assert cuda
        }"##;
    if let Err(problems) = parse(text) {
        panic!("{}", spec::render(&problems, false));
    }
}

#[test]
fn comments_and_continuations_leave_the_rest() {
    let text =
        "/-check a { b; };\ntags a /* x /* y */\n */ b /-c /-d=1 \\ // é\r\n  e;; // f\nif x /-{ g } { /-\n h }\n/-i";
    assert_eq!(outline(&parse(text).unwrap()), "tags a b e;if x {};");
}

#[test]
fn spans_hold_what_was_written() {
    let nodes = parse("/* é */ check é { launch k ( u32 ) \"n + 1\" grid = 0x10 { define A=1; } }").unwrap();
    let launch = &nodes[0].children()[0];
    assert_eq!(launch.span.text(), "launch k ( u32 ) \"n + 1\" grid = 0x10");
    assert_eq!(launch.args[1].span.text(), "\"n + 1\"");
    assert_eq!(launch.args[1].span_of(2..3).text(), "+");
    assert_eq!(launch.args[1].annotation.as_ref().unwrap().1.text(), "u32");
    assert_eq!((launch.props[0].name_span.text(), launch.props[0].value.span.text()), ("grid", "0x10"));
    assert!(matches!(launch.props[0].value.value, Literal::Integer(16)));
}

#[test]
fn source_is_kept_to_the_letter() {
    let nodes =
        parse("kernel k {\r\n  cpp #\"\"\"\r\n    a(\"\\n\"); // {\r\n\r\n      b /* \r\n    \"\"\"#\r\n}").unwrap();
    assert_eq!(nodes[0].children()[0].args[0].text(), "a(\"\\n\"); // {\n\n  b /* ");
}

#[test]
fn what_the_kdl_crate_cannot_bear_is_read() {
    let comment = format!("/*{}*/ tags a", "a * b / c\n".repeat(20_000));
    let removed = format!("{}{} tags a", "/-a /-{".repeat(60), "};".repeat(60));
    for text in [comment, removed] {
        assert_eq!(outline(&parse(&text).unwrap()), "tags a;");
    }
    assert_eq!(parse(&"tags a\n".repeat(20_000)).unwrap().len(), 20_000);
    assert!(parse(&format!("{}{}", "if a {".repeat(64), "}".repeat(64))).is_ok());
}
