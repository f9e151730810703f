//! The grammar.

use super::rule::Place::{self, Cases, Check, Data, File, Kernel, Launch, Library, Steps, Struct, Target};
use super::rule::Value::{Argument, Expression, Label, Name, OneOf, Options, Path, Source, Text};
use super::rule::{ARGUMENT, BLOCK, Block, Properties, Rule};
use crate::spec::Keyword;

const MANY: usize = usize::MAX;

const STEP: &[Place] = &[Check, Steps];
const SETTING: &[Place] = &[File, Check, Steps];
const BRANCH: &[Place] = &[File, Check, Steps, Kernel, Library, Launch];

const KINDS: &[&str] = &[
    "mismatch",
    "unwritten",
    "overrun",
    "race",
    "assert",
    "compile",
    "allocation",
    "launch",
    "call",
    "fault",
    "timeout",
    "crash",
    "slow",
];
const FAILS: Properties =
    &[("fails", OneOf(&["compile", "allocation", "launch", "fault", "timeout"])), ("message", Text)];
const UNOBSERVED: Properties = &[("unobserved", Text)];
const STREAM: Properties = &[("stream", Name)];
const MEMORY: Properties = &[("memory", Expression), ("guard", Expression)];
const FILE: Properties = &[("file", Path)];
const ARRAY: Properties = &[("file", Path), ("key", Text)];
const ENTRY: Properties = &[("entry", Label)];
const OPTIONS: Properties = &[("options", Options)];
const REASON: Properties = &[("reason", Text)];
const GEOMETRY: Properties = &[("grid", Expression), ("block", Expression)];
const RATES: Properties = &[("bytes", Expression), ("flops", Expression), ("at-least", Expression)];
const SOURCE_SETTINGS: Properties =
    &[("shared", Expression), ("cooperative", Expression), ("cluster", Expression), ("prints", Text)];
const BUILT_IN_SETTINGS: Properties = &[
    ("start", Expression),
    ("step", Expression),
    ("axis", Expression),
    ("stride", Expression),
    ("padding", Expression),
    ("eps", Expression),
    ("heads", Expression),
];
const COMPARISON: Properties = &[
    ("that", Expression),
    ("abs", Expression),
    ("rel", Expression),
    ("ulp", Expression),
    ("close", Expression),
    ("outliers", Expression),
    ("bitwise", Expression),
    ("signed-zero", Expression),
    ("sample", Expression),
    ("unit", Expression),
    ("on", OneOf(&["host", "device"])),
];

const PLAIN: Rule = Rule {
    keywords: &[],
    places: STEP,
    form: "",
    required: &[],
    more: (Expression, 0),
    properties: &[],
    binds: false,
    block: Block::Never,
    exclusive: &[],
    needs: None,
};

const SOURCE: Rule = Rule {
    places: &[Kernel],
    more: (Source, 1),
    exclusive: &[&[ARGUMENT, "file"]],
    needs: Some(("source", &[ARGUMENT, "file"])),
    ..PLAIN
};

/// A row of `cases`, which may have any name.
pub(super) const ROW: Rule = Rule { places: &[Cases], form: "ROW name=value …", binds: true, ..PLAIN };

/// A line of a `target`. The table of targets knows their names.
pub(super) const FACT: Rule =
    Rule { places: &[Target], form: "FIELD VALUE", more: (Options, MANY), binds: true, ..PLAIN };

/// A field of a `struct`, which may have any name.
pub(super) const FIELD: Rule = Rule {
    places: &[Struct],
    form: "FIELD VALUE …",
    required: &[("a value", Argument)],
    more: (Argument, MANY),
    ..PLAIN
};

#[rustfmt::skip]
pub(super) const RULES: &[Rule] = &[
    Rule { keywords: &[Keyword::Check], places: &[File], form: "check \"NAME\" { … }",
        required: &[("a name", Label)], block: Block::Required(Check), ..PLAIN },
    Rule { keywords: &[Keyword::Kernel], places: &[File], form: "kernel NAME { … }",
        required: &[("a name", Label)], block: Block::Required(Kernel), ..PLAIN },
    Rule { keywords: &[Keyword::Library], places: &[File], form: "library NAME { … }",
        required: &[("a name", Label)], block: Block::Required(Library), ..PLAIN },
    Rule { keywords: &[Keyword::Steps], places: &[File], form: "steps NAME { … }",
        required: &[("a name", Label)], block: Block::Required(Steps), ..PLAIN },
    Rule { keywords: &[Keyword::Target], places: &[File], form: "target NAME like=OTHER { … }",
        required: &[("a name", Name)], properties: &[&[("like", Label)]], block: Block::Optional(Target), ..PLAIN },
    Rule { keywords: &[Keyword::Include], places: &[File], form: "include \"PATH\"",
        required: &[("a path", Path)], ..PLAIN },

    Rule { keywords: &[Keyword::Let], places: SETTING, form: "let NAME VALUE",
        required: &[("a name", Name), ("a value", Expression)], ..PLAIN },
    Rule { keywords: &[Keyword::Function], places: SETTING, form: "function NAME PARAMETER … \"FORMULA\"",
        required: &[("a name", Name), ("a formula", Expression)], more: (Expression, MANY), ..PLAIN },
    Rule { keywords: &[Keyword::Tags], places: SETTING, form: "tags TAG …",
        required: &[("a tag", Label)], more: (Label, MANY), ..PLAIN },
    Rule { keywords: &[Keyword::Timeout], places: SETTING, form: "timeout SECONDS",
        required: &[("a number of seconds", Expression)], ..PLAIN },
    Rule { keywords: &[Keyword::Xfail], places: SETTING, form: "xfail \"CONDITION\" reason=\"…\"",
        more: (Expression, 1), properties: &[REASON, &[("kind", OneOf(KINDS)), ("message", Text)]], ..PLAIN },
    Rule { keywords: &[Keyword::If], places: BRANCH, form: "if \"CONDITION\" { … }",
        required: &[("a condition", Expression)], properties: &[REASON], block: Block::Branch, ..PLAIN },
    Rule { keywords: &[Keyword::ElseIf], places: BRANCH, form: "else-if \"CONDITION\" { … }",
        required: &[("a condition", Expression)], properties: &[REASON], block: Block::Branch, ..PLAIN },
    Rule { keywords: &[Keyword::Else], places: BRANCH, form: "else { … }", block: Block::Branch, ..PLAIN },

    Rule { keywords: &[Keyword::Each], places: &[Check], form: "each NAME VALUE …",
        required: &[("a name", Name), ("at least one value", Expression)], more: (Expression, MANY), ..PLAIN },
    Rule { keywords: &[Keyword::Cases], places: &[Check], form: "cases { ROW name=value …; … }",
        block: Block::Required(Cases), ..PLAIN },
    Rule { keywords: &[Keyword::Seed], places: &[Check], form: "seed N",
        required: &[("a number", Expression)], ..PLAIN },

    Rule { keywords: &[Keyword::Buffer], form: "buffer NAME TYPE DIMENSION … fill=\"FORMULA\"",
        required: &[("a name", Name), ("a type", Expression)], more: (Expression, MANY),
        properties: &[&[("bytes", Expression), ("fill", Expression)], ARRAY, MEMORY, STREAM, FAILS, UNOBSERVED],
        block: Block::Optional(Data), exclusive: &[&[ARGUMENT, "bytes"], &["fill", "file", BLOCK]],
        needs: Some(("a size", &[ARGUMENT, "bytes", "file", BLOCK])), ..PLAIN },
    Rule { keywords: &[Keyword::Host], form: "host NAME DIMENSION … fill=\"FORMULA\"",
        required: &[("a name", Name)], more: (Expression, MANY), properties: &[&[("fill", Expression)], ARRAY],
        exclusive: &[&["fill", "file"]], needs: Some(("values", &["fill", "file"])), ..PLAIN },
    Rule { keywords: &[Keyword::Struct], form: "struct NAME { FIELD VALUE …; … }",
        required: &[("a name", Name)], block: Block::Required(Struct), ..PLAIN },
    Rule { keywords: &[Keyword::Free], form: "free BUFFER", required: &[("a buffer", Expression)],
        properties: &[STREAM], ..PLAIN },
    Rule { keywords: &[Keyword::Write], form: "write BUFFER \"FORMULA\"",
        required: &[("a buffer", Expression)], more: (Expression, 1), properties: &[ARRAY, STREAM, FAILS, UNOBSERVED],
        block: Block::Optional(Data), exclusive: &[&[ARGUMENT, "file", BLOCK]],
        needs: Some(("data", &[ARGUMENT, "file", BLOCK])), ..PLAIN },
    Rule { keywords: &[Keyword::Memset], form: "memset BUFFER BYTE",
        required: &[("a buffer", Expression), ("a byte", Expression)], properties: &[STREAM, FAILS, UNOBSERVED], ..PLAIN },
    Rule { keywords: &[Keyword::Copy], form: "copy FROM TO",
        required: &[("a source", Expression), ("a destination", Expression)],
        properties: &[STREAM, FAILS, UNOBSERVED], ..PLAIN },
    Rule { keywords: &[Keyword::Poison], form: "poison BUFFER", required: &[("a buffer", Expression)], ..PLAIN },
    Rule { keywords: &[Keyword::Compute], form: "compute BUFFER \"FORMULA\"",
        required: &[("a buffer", Expression), ("a formula", Expression)],
        properties: &[GEOMETRY, STREAM, FAILS, UNOBSERVED], ..PLAIN },
    Rule { keywords: &[Keyword::Launch], form: "launch KERNEL ARGUMENT … grid=BLOCKS block=THREADS",
        required: &[("a kernel", Label)], more: (Argument, MANY),
        properties: &[GEOMETRY, SOURCE_SETTINGS, STREAM, BUILT_IN_SETTINGS, FAILS, UNOBSERVED],
        block: Block::Optional(Launch), exclusive: &[&["fails", "prints"]], ..PLAIN },
    Rule { keywords: &[Keyword::Call], form: "call FUNCTION ARGUMENT … from=LIBRARY returns=RESULT",
        required: &[("a function", Label)], more: (Argument, MANY),
        properties: &[&[("from", Label), ("returns", Expression)], STREAM, FAILS, UNOBSERVED], ..PLAIN },
    Rule { keywords: &[Keyword::Stream], form: "stream NAME", required: &[("a name", Name)],
        properties: &[&[("priority", Expression), ("blocking", Expression)]], ..PLAIN },
    Rule { keywords: &[Keyword::Record], form: "record EVENT stream=STREAM", required: &[("an event", Name)],
        properties: &[STREAM], ..PLAIN },
    Rule { keywords: &[Keyword::Wait], form: "wait EVENT stream=STREAM", required: &[("an event", Name)],
        properties: &[STREAM, UNOBSERVED], ..PLAIN },
    Rule { keywords: &[Keyword::Graph], form: "graph NAME { … }", required: &[("a name", Name)],
        properties: &[&[("nodes", Expression)]], block: Block::Required(Steps), ..PLAIN },
    Rule { keywords: &[Keyword::Replay], form: "replay GRAPH", required: &[("a graph", Name)],
        properties: &[STREAM, FAILS, UNOBSERVED], ..PLAIN },
    Rule { keywords: &[Keyword::Sync], form: "sync STREAM", more: (Name, 1), properties: &[FAILS], ..PLAIN },
    Rule { keywords: &[Keyword::Repeat], form: "repeat COUNT as=NAME { … }",
        required: &[("a count", Expression)], properties: &[&[("as", Name)]], block: Block::Required(Steps), ..PLAIN },
    Rule { keywords: &[Keyword::Do], form: "do STEPS name=value …",
        required: &[("the name of a `steps`", Label)], binds: true, ..PLAIN },
    Rule { keywords: &[Keyword::Expect], form: "expect BUFFER \"FORMULA\"",
        required: &[("a buffer", Expression)], more: (Expression, 1), properties: &[ARRAY, COMPARISON, UNOBSERVED],
        block: Block::Optional(Data),
        exclusive: &[
            &[ARGUMENT, "file", "that", BLOCK], &["that", "bitwise", "abs"], &["that", "bitwise", "rel"],
            &["that", "bitwise", "ulp"], &["that", "signed-zero"], &["that", "bitwise", "close"], &["close", "abs"],
            &["close", "rel"], &["close", "ulp"],
        ],
        needs: Some(("something to expect", &[ARGUMENT, "file", "that", BLOCK])), ..PLAIN },
    Rule { keywords: &[Keyword::Assert], form: "assert \"CONDITION\"",
        required: &[("a condition", Expression)], properties: &[UNOBSERVED], ..PLAIN },
    Rule { keywords: &[Keyword::Skip], form: "skip \"REASON\"", required: &[("a reason", Text)], ..PLAIN },
    Rule { keywords: &[Keyword::Bench], form: "bench bytes=N { … }",
        properties: &[RATES], block: Block::Required(Steps), ..PLAIN },
    Rule { keywords: &[Keyword::Sustain], form: "sustain SECONDS as=NAME { … }",
        required: &[("a number of seconds", Expression)], properties: &[RATES, &[("as", Name), ("pulse", Expression)]],
        block: Block::Required(Steps), ..PLAIN },

    Rule { keywords: &[Keyword::Values], places: &[Data], form: "values VALUE …",
        required: &[("at least one value", Expression)], more: (Expression, MANY), ..PLAIN },
    Rule { keywords: &[Keyword::Bits], places: &[Data], form: "bits PATTERN …",
        required: &[("at least one value", Expression)], more: (Expression, MANY), ..PLAIN },

    Rule { keywords: &[Keyword::Cpp, Keyword::Cuda, Keyword::Hip], form: "cpp #\"SOURCE\"# entry=NAME",
        properties: &[FILE, ENTRY, OPTIONS, &[("compiler", OneOf(&["runtime", "offline"]))]], ..SOURCE },
    Rule { keywords: &[Keyword::Cpp, Keyword::Cuda, Keyword::Hip], places: &[Library], form: "cuda file=\"libNAME.so\"",
        properties: &[FILE, &[("source", Path)], OPTIONS], exclusive: &[&[ARGUMENT, "file", "source"], &["file", "options"]],
        needs: Some(("its code", &["file", "source", ARGUMENT])), ..SOURCE },
    Rule { keywords: &[Keyword::Wgsl], form: "wgsl #\"SOURCE\"# entry=NAME", properties: &[FILE, ENTRY, OPTIONS], ..SOURCE },
    Rule { keywords: &[Keyword::Ptx, Keyword::Cubin, Keyword::Hsaco, Keyword::Spirv], places: &[Kernel],
        form: "cubin file=\"PATH\" entry=NAME", properties: &[FILE, ENTRY], needs: Some(("its code", &["file"])), ..PLAIN },
    Rule { keywords: &[Keyword::Bind], places: &[Launch], form: "bind VARIABLE=ARGUMENT …",
        more: (Argument, 0), binds: true, ..PLAIN },
    Rule { keywords: &[Keyword::Symbol], places: &[Launch], form: "symbol VARIABLE=BUFFER …", binds: true, ..PLAIN },
    Rule { keywords: &[Keyword::Define], places: &[Launch], form: "define NAME=VALUE …", binds: true, ..PLAIN },
    Rule { keywords: &[Keyword::Options], places: &[Launch], form: "options \"OPTIONS\"",
        required: &[("the compiler's options", Options)], ..PLAIN },
];
