//! The names of the language's nodes.

macro_rules! keywords {
    ($($keyword:ident $name:literal),* $(,)?) => {
        /// The planner matches on this with no wildcard, so a new node cannot be accepted and then ignored.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum Keyword {
            $($keyword),*
        }

        impl Keyword {
            pub fn named(name: &str) -> Option<Keyword> {
                match name {
                    $($name => Some(Keyword::$keyword),)*
                    _ => None,
                }
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Keyword::$keyword => $name),*
                }
            }
        }
    };
}

keywords! {
    Check "check", Kernel "kernel", Library "library", Steps "steps", Target "target", Include "include",
    Let "let", Tags "tags", Timeout "timeout", Xfail "xfail", If "if", ElseIf "else-if", Else "else",
    Each "each", Cases "cases", Seed "seed",
    Buffer "buffer", Free "free", Write "write", Memset "memset", Copy "copy", Poison "poison",
    Compute "compute", Launch "launch", Call "call",
    Stream "stream", Record "record", Wait "wait", Sync "sync", Graph "graph", Replay "replay",
    Repeat "repeat", Do "do", Bench "bench", Sustain "sustain", Expect "expect", Assert "assert", Skip "skip",
    Values "values", Bits "bits",
    Function "function", Host "host", Struct "struct",
    Cpp "cpp", Cuda "cuda", Hip "hip", Wgsl "wgsl", Ptx "ptx", Cubin "cubin", Hsaco "hsaco", Spirv "spirv",
    Define "define", Options "options", Bind "bind", Symbol "symbol",
}

impl Keyword {
    /// The step tests something whatever its properties are.
    #[rustfmt::skip]
    pub fn always_observes(self) -> bool {
        use Keyword::*;
        match self {
            Expect | Assert => true,
            Check | Kernel | Steps | Target | Include | Let | Tags | Timeout | Xfail | If | ElseIf | Else | Each | Cases
            | Buffer | Free | Write | Memset | Copy | Poison | Compute | Launch | Stream | Sync | Repeat | Do | Bench
            | Skip | Values | Bits | Function | Host | Struct | Cpp | Cuda | Hip | Wgsl | Ptx | Cubin | Hsaco | Spirv
            | Define | Options | Bind | Symbol | Library | Call | Record | Wait | Graph | Replay | Seed
            | Sustain => false,
        }
    }
}
