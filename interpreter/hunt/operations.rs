//! Reads `operations.kdl`, and gives each operation there its types.

use std::sync::{LazyLock, OnceLock};

use gpuspec_backends::Elem::{self, *};
use kdl::{KdlDocument, KdlNode};

use super::meaning::Meaning;

pub(super) const INTEGERS: [Elem; 8] = [I8, U8, I16, U16, I32, U32, I64, U64];

/// What programs are written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Cuda,
    Hip,
    Wgsl,
    Formula,
}

impl Dialect {
    pub fn is_cpp(self) -> bool {
        matches!(self, Dialect::Cuda | Dialect::Hip)
    }

    /// As `--language` has it.
    pub fn name(self) -> &'static str {
        match self {
            Dialect::Cuda | Dialect::Hip => "cpp",
            Dialect::Wgsl => "wgsl",
            Dialect::Formula => "formula",
        }
    }
}

/// A row of the table, for one choice of its types.
pub(super) struct Operation {
    /// Its place among all operations.
    pub id: usize,
    /// The place of its row.
    pub row: usize,
    pub operands: Vec<Elem>,
    pub result: Elem,
    /// The row's `T`.
    pub elem: Elem,
    node: &'static KdlNode,
    meaning: OnceLock<Meaning>,
}

pub(super) static OPERATIONS: LazyLock<Vec<Operation>> = LazyLock::new(|| {
    static TABLE: LazyLock<KdlDocument> =
        LazyLock::new(|| include_str!("operations.kdl").parse().expect("the table is sound"));
    let mut operations = Vec::new();
    for (row, node) in TABLE.nodes().iter().enumerate() {
        for elem in types(text(node, "for").expect("each row has types")) {
            let sources = text(node, "from").map(types);
            for source in sources.map_or(vec![elem], |all| all.into_iter().filter(|it| *it != elem).collect()) {
                let named = |name: &str| Elem::from_name(name).unwrap_or(if name == "S" { source } else { elem });
                let [operands, result] = [0, 1].map(|at| text(node, at).expect("each row has a signature"));
                let (operands, result) = (operands.split(' ').map(named).collect(), named(result));
                let (id, meaning) = (operations.len(), OnceLock::new());
                operations.push(Operation { id, row, operands, result, elem, node, meaning });
            }
        }
    }
    operations
});

fn text(node: &'static KdlNode, key: impl Into<kdl::NodeKey>) -> Option<&'static str> {
    node.get(key)?.as_string()
}

fn types(list: &str) -> Vec<Elem> {
    let is_among = |elem: Elem, word: &str| match word {
        "numbers" => elem != Bool,
        "integers" => elem.is_integer(),
        "signed" => elem.is_signed_integer(),
        "unsigned" => elem.is_integer() && !elem.is_signed_integer(),
        "narrow" => elem.is_integer() && elem.size() < 4,
        "floats" => elem.is_float(),
        name => elem == Elem::from_name(name).expect("it is a type"),
    };
    let all = INTEGERS.into_iter().chain([F32, F64, Bool]);
    all.filter(|elem| list.split(' ').any(|word| is_among(*elem, word))).collect()
}

impl Operation {
    pub fn family(&self) -> &'static str {
        self.node.name().value()
    }

    /// The family under which its findings are grouped.
    pub fn kin(&self) -> &'static str {
        text(self.node, "akin").unwrap_or(self.family())
    }

    /// How the dialect writes it, if it has it.
    pub fn spelling(&self, dialect: Dialect) -> Option<&'static str> {
        match dialect {
            Dialect::Cuda => text(self.node, "cuda").or(text(self.node, "cpp")),
            Dialect::Hip => text(self.node, "cpp"),
            Dialect::Wgsl => text(self.node, "wgsl"),
            Dialect::Formula => self.node.get("formula").and(text(self.node, "means")),
        }
    }

    pub fn takes_vectors(&self) -> bool {
        self.node.get("scalar").is_none()
    }

    pub fn meaning(&self) -> &Meaning {
        self.meaning.get_or_init(|| {
            let [value, domain] = ["means", "when"].map(|key| text(self.node, key).map(str::to_owned));
            let (mut value, mut domain) = (value.expect("each row has a meaning"), domain);
            if self.node.get("packed").is_some() {
                value = format!("sum(k in 0..$n, $U({value}) << $N * k)");
                domain = domain.map(|domain| format!("min(k in 0..$n, i32({domain})) == 1"));
            }
            let written_out = |formula: String| {
                let parts = [("$x", "$a"), ("$y", "$b"), ("$z", "$c")].into_iter();
                let formula = parts.fold(formula, |it, (part, of)| it.replace(part, &format!("$T({of} >> $N * k)")));
                self.with_types(&formula, |elem| elem.to_string()).replace('$', "")
            };
            Meaning::new(&self.operands, self.result, &written_out(value), domain.map(written_out).as_deref())
        })
    }

    /// The spelling with all but its operands filled in.
    pub fn with_types(&self, spelling: &str, name: impl Fn(Elem) -> String) -> String {
        let (elem, size) = (self.elem, self.elem.size());
        let mut pieces = spelling.split('$');
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for (letter, rest) in pieces.map(|piece| piece.split_at(1)) {
            filled += &match letter {
                "T" => name(elem),
                "U" => name(elem.unsigned()),
                "W" => name(if size == 8 { U64 } else { U32 }),
                "N" => (8 * size).to_string(),
                "n" => (4 / size).to_string(),
                "s" => (if elem.is_signed_integer() { "s" } else { "u" }).to_owned(),
                operand => format!("${operand}"),
            };
            filled += rest;
        }
        filled
    }
}

impl PartialEq for Operation {
    fn eq(&self, other: &Operation) -> bool {
        self.id == other.id
    }
}
