//! Every error that a well-formed spec can have. Each line of a table has one.

use crate::run::PlanOptions;
use crate::sample::Sample;
use crate::spec::Problem;
use crate::suite::Selection;
use crate::validate::LikelyErrors;

const PRELUDE: &str = "buffer x f32 2 3 fill=1; buffer n i32 4 fill=1; buffer empty f32 2 3";

const KERNELS: &str = r##"kernel k { cpp #"__global__ void k() {}"#; }
kernel w { wgsl #"@group(0) @binding(0) var<storage, read_write> x: array<f32>; @compute @workgroup_size(8) fn w() { x[0] = 1; }"#; }
steps again { do again; }; steps own_x { buffer x u8 1; }"##;

const EXPRESSIONS: &str = r#"
assert "1 +"
expect x 1 rel="1%"
write x n+
buffer y i4 4
buffer y float 4
buffer y f23 4
let t uint32_t
let name sinf
write x "__expf(x)"
assert "widht > 1"
assert "q"
assert "x > 0"
assert "1 + f32 > 0"
assert "'text'"
assert 1
let first "got(x)[0]"
let big "sum(k in 0..1e9, k)"
let zero "1 / 0"
let back "1 << -1"
let huge "1 << 127"
let total "sum(k in 0..9, 1 << 126)"
let least "min(k in 0..0, k)"
let none "i32(nan)"
let wide "from_bits(f16, 0x10000)"
let where i
write x i2
write x "x[0, 0, 0]"
write x "x[0.5]"
write x "x[i + 1]"
write x "x[0, 3]"
write x n
write x "i / 2"
expect x that="got(x) >= 1 / 2"
write n "1 << 31"
write x "uniform(1, 1)"
write x "pi[0]"
write "got(x)[0..2]" 1
write "x[4..7]" 1
write "x[4..4]" 1
function f a a "a"
function f a "a +"
function f a "f(a)"; write x "f(1)"
function f a "a"; write x "f(1, 2)"
function f a "a + b"; write x "f(1)"
function f a "a * a * a * a * a * a * a * a"; write x "f(f(f(f(f(f(f(x)))))))"
write x "prod(x)"
write x "sort(x * 2)"
write n "prod(k in 1..99, k)"
compute x "cumsum(empty)"
compute x "erfinv(x)"
compute n "argmin(k in 0..2, k)"
host h fill=1
host h f32 4 fill=1
host h 6 fill=1; compute x h
host h 6 fill=1; copy h x
host h 6 fill=1; write x "got(h)"
host h 2 fill="h + 1"
struct s { a x; a x; }
struct s { a 1; }
struct s { a x; }; free x; launch k s grid=1 block=1
struct s { a x; }; repeat 20 { struct s { a s s; }; }
launch add x #null x
launch k grid=1 block=1 { bind a=x; }
assert "device.driver > 550"
assert "device.driver > 'latest'"
assert "device.arch > 'sm_80'"
assert "device.wavesize > 1"
assert "sum(x) > 0"
assert "pi(2) > 0"
assert "pow(2) > 0"
assert "len(3) > 0"
assert "sizeof(3) > 0"
assert "len(targets(3)) > 0"
assert "pi.name == 'x'"
assert "target('gfx9000x').has('xnack')"
assert "target('gfx942').lacks('xnack')"
assert "target('gfx942').has('nonsense')"
write n "div_ceil(div_ceil(div_ceil(div_ceil(div_ceil(div_ceil(i, 2), 2), 2), 2), 2), 2)"
compute x "saturate(f16, saturate(f16, saturate(f16, saturate(f16, saturate(f16, saturate(f16, x))))))"
compute x "reference(x)"
compute x "uniform(0, x)"
compute n "1 << 40"
"#;

const STEPS: &str = r#"
buffer x f32 1
do own_x
buffer y 3 3
buffer y f32 0
buffer y f32 #true
buffer y f32 bytes=7
buffer y f32 "1 << 40" "1 << 40"
buffer y f32 3 { values 1 2; }
buffer y f32 { bits 1.5; }
buffer y f32 file="absent.npy"
buffer y f32 file="spec.kdl"
buffer y f32 file="{nme}.npy"
buffer y f32 file="{x}.npy"
buffer y u8 file="ints.npy"
buffer y i32 3 file="ints.npy"
buffer y f32 file="empty.npy"
buffer y u8 "1 MiB"; repeat 300 { write y file="large.npy"; }
write 3 1
write x 1 stream=n
memset x 256
copy x n
copy "x[0..3]" "x[2..5]"
compute x "x[0]"
compute x 1 grid="1, 1, 1, 1"
compute x 1 block=0
repeat 0 { sync; }
repeat 100000 { sync; }
repeat 1e9 { tags a; }
repeat 20000 { write x "i+i+i+i+i+i+i+i+i+i+i+i+i+i+i+i+i+i+i+i+i+i+i+i+i+i+i+i+i+i"; }
do agian
do again
timeout 0
sync fails=fault
if cuda { let m 1; }; if "!cuda"; assert "m == 1"
if gfx943
bench { bench { memset x 0; }; }
bench bytes=1 flops=1 at-least=1 { memset x 0; }
bench { memset x 0 fails=launch; }
bench { sync; }
bench { sustain 1 { memset x 0; }; }
sustain 0 { memset x 0; }
sustain 1e300 { memset x 0; }
sustain 1 pulse=20 { memset x 0; }
sustain 1 as=x { memset x 0; }
sustain 1 { memset x 0; expect x 0; }
sustain 1 { buffer y u8 1; memset y 0; }
sustain 1 { write x "got(x) + 1"; }
expect x 1 unit=0.5
expect empty empty
expect empty "reference(empty)"
memset "empty[0..1]" 0; expect empty empty
expect x "got(x)"
launch k x grid=1 block=1; expect x "reference(x)"
expect x that="x > 0"
expect x 1 abs=-1
expect x 1 abs="1.0 + x[6]"
expect x 1 outliers=6
expect x 1 sample=1
expect x 1 abs=1 on=device
expect x x on=device
buffer y u8 1 memory=devcie
buffer y u8 1 guard=-1
buffer y u8 1 guard="1 GiB"
free "x[0..2]"
free 3
free n; memset n 0
free n; free n
free n; write "x[0..4]" "got(n)"
let part "n[0..2]"; free n; memset part 0
repeat 2 { free n; }
bench { memset x 0; free n; }
"#;

const LAUNCHES: &str = r#"
launch matmull x x empty
launch iota x axis=1
launch iota x { define N=1; }
launch iota x n
launch iota n start=0.5
launch add x n empty
launch softmax n n
launch softmax x x
launch matmul x x empty
launch sum x empty
launch attention x empty
launch k x axis=1 grid=1 block=1
launch k x 3 grid=1 block=1
launch k x (f3)3 grid=1 block=1
launch k x block=1
launch k x grid=1
launch k x grid=1 block=1 { define N=x; }
launch k x grid=1 block=1 { options "-DA='b"; }
launch w x grid=1 shared=4
launch w x grid=1 block=4
launch w x x grid=1
"#;

const RUNTIME: &str = r#"
stream s; wait ready stream=s
stream s; record ready stream=s; sync redy
stream s; wait s
stream s; record s
sync x
replay x
graph g { expect n 1; }
graph g { buffer y u8 1; }
graph g { memset x 0; sync; }
graph g { graph h { memset x 0; }; }
graph g { memset x 0; }; graph h { replay g; }
graph g { memset x 0 fails=launch; }
graph g { write x "got(x)"; }
graph g { call cuCtxSynchronize; }
stream s; graph g nodes=#true { call cuStreamQuery s; }
graph g { record e; }
record e; graph g { wait e; memset x 0; }
graph g { memset x 0; record e; }; wait e
graph g { memset x 0; }; free x; replay g
graph g { memset empty 0; }; expect empty empty
buffer p u8 1 memory=pined
buffer p u8 1 memory=pageable; memset p 0
buffer p f32 6 fill=1 memory=pageable; compute x p
buffer p u8 1 memory=pageable; launch k p grid=1 block=1
stream s; buffer p u8 1 stream=s
stream s; free x stream=s
buffer p u64 1 memory=pageable; struct s { at (ptr)"got(p)[0]"; }; free p; call cuInit s
memset "x[0..3, ..]" 0
memset "x[.., 3]" 0
memset "x[1..1, ..]" 0
memset "x[.., .., ..]" 0
buffer m u8 2 2 2 2; memset "m[.., .., .., ..]" 0
buffer m u8 2000 2000 2; memset "m[.., .., 1]" 0
compute "x[.., 1..]" 0
buffer m f32 3 3; copy x "m[.., 1..]"
buffer m u8 2 4; buffer d f64 1; copy "m[.., ..]" d
copy "x[.., ..2]" "x[.., 1..]"
call malloc (u64)1
call 7
call cuInit 0
call cuInit (ptr)-1
call cuInit returns=0.5
call f from=nowhere
stream s; launch k s grid=1 block=1
launch w (ptr)0 grid=1
launch k grid=3 block=1 cluster=2
launch iota x cooperative=#true
launch k grid=1 block=1 prints=a fails=fault
bench { record e; wait e; }
bench { graph g { write "n[1..]" 3; }; }
graph g { write n 5; write x "n[0]"; }
expect "x[1, 2]" 1
call cuInit (u32)"got(x)[0]"
"#;

const FILES: &str = r#"
check c { buffer x u8 1 fill=1; }
check c { assert cpu; }; check c { assert cpu; }
check c { each n 1 1; assert cpu; }
check c { each n 1; cases { a n=2; }; assert cpu; }
check c { each chip "targets('zzz*')"; assert cpu; }
check c { each a "targets('*')"; each b "targets('*')"; each c "targets('*')"; each d 1 2 3; assert cpu; }
steps s { sync; }; steps s { sync; }; check c { assert cpu; }
kernel k { cpp file="absent.cu"; }; check c { launch k grid=1 block=1 fails=fault; }
include "absent.kdl"; check c { assert cpu; }
include "back.kdl"; check c { assert cpu; }
include "deep/0.kdl"; check c { assert cpu; }
"#;

fn shown(sample: &Sample, problems: &[Problem]) -> String {
    let text = sample.render(problems);
    assert!(text.matches("  help: ").count() == 1, "{text}");
    text
}

fn checked(spec: &str) -> String {
    let mut sample = Sample::new(spec);
    if spec.contains(".npy") {
        sample = (sample.array("ints.npy", "<i4", "(1, 2)", &[1; 8]).array("empty.npy", "<f4", "(0,)", &[])).array(
            "large.npy",
            "|u1",
            "(1048576,)",
            &vec![0; 1 << 20],
        );
    }
    if spec.contains("include") {
        let link = |sample: Sample, k| sample.file(&format!("deep/{k}.kdl"), format!("include \"{}.kdl\"", k + 1));
        sample = (0..40).fold(sample.file("back.kdl", "include \"spec.kdl\""), link);
    }
    let problems = sample.problems(LikelyErrors::Refuse);
    assert!(!problems.is_empty(), "{spec}");
    shown(&sample, &problems)
}

fn snapshot(name: &str, text: &str) {
    crate::snapshot::assert("diagnostics", name, text);
}

#[test]
fn errors_in_a_check() {
    for (name, table) in [("expressions", EXPRESSIONS), ("steps", STEPS), ("launches", LAUNCHES), ("runtime", RUNTIME)]
    {
        let one = |line: &str| checked(&format!("{KERNELS}\ncheck c {{ {PRELUDE}\n{line}\nexpect n 1\n}}"));
        snapshot(name, &table.trim().lines().map(one).collect::<String>());
    }
}

#[test]
fn errors_in_a_suite() {
    let mut text: String = FILES.trim().lines().map(checked).collect();
    text += &checked(&format!("check {} {{ assert cpu; }}", "c".repeat(1000)));
    let chain: String = (0..70).map(|k| format!("steps s{k} {{ do s{}; }}\n", k + 1)).collect();
    text += &checked(&(chain + "check c { do s0; }"));

    let spec = "check c { let size 1; assert cpu; }";
    let mut sample = Sample::new(spec).file("other/spec.kdl", spec).file("bare/notes.txt", "");
    for paths in [["spec.kdl", "absent"], ["spec.kdl", "bare"], ["spec.kdl", "other"]] {
        text += &shown(&sample, &sample.gather(&paths, &Selection::default()).err().unwrap());
    }
    sample.settings = PlanOptions { set: vec![("sise".into(), "2".into())], ..PlanOptions::default() }.settings();
    text += &shown(&sample, &sample.problems(LikelyErrors::Refuse));
    snapshot("suites", &text);
}

#[test]
fn an_argument_that_the_steps_never_use_gets_a_warning() {
    let spec = |steps: &str, call: &str| format!("let size 4; {steps}\ncheck c {{ repeat 2 {{ do s {call}; }}; }}");
    let sized = "steps s { buffer x u8 size fill=1; expect x 1; }";
    snapshot("unused-arguments", &["sise=8", "colour=1"].map(|call| checked(&spec(sized, call))).concat());
    for steps in [
        sized,
        r#"steps s { assert cpu; if gfx942 { assert "2*size>1"; }; }"#,
        "steps inner { assert \"size > 1\"; }; steps s { do inner; }",
        "if cpu { steps s { assert cpu; }; }; else { steps s { assert \"size > 1\"; }; }",
    ] {
        let sample = Sample::new(&spec(steps, "size=8"));
        assert_eq!(sample.render(&sample.problems(LikelyErrors::Refuse)), "", "{steps}");
    }
}
