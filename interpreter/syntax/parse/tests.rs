use super::*;

/// The tree, in prefix form.
fn show(expr: &Expr) -> String {
    let all = |exprs: &[Expr]| exprs.iter().map(show).collect::<Vec<_>>().join(" ");
    let end = |end: &Option<Expr>| end.as_ref().map(show).unwrap_or_default();
    match &expr.kind {
        ExprKind::Integer(value) => value.to_string(),
        ExprKind::Float(value) => format!("{value:?}"),
        ExprKind::Text(text) => format!("'{text}'"),
        ExprKind::Name(name) => name.clone(),
        ExprKind::Unary(op, operand) => format!("({op:?} {})", show(operand)),
        ExprKind::Binary(op, operands) => format!("({op:?} {})", all(&**operands)),
        ExprKind::And(operands) => format!("(And {})", all(&**operands)),
        ExprKind::Or(operands) => format!("(Or {})", all(&**operands)),
        ExprKind::Conditional(operands) => format!("(If {})", all(&**operands)),
        ExprKind::Call(callee, arguments) => format!("{}({})", show(callee), all(arguments)),
        ExprKind::Index(buffer, indices) => format!("{}[{}]", show(buffer), all(indices)),
        ExprKind::Part(buffer, axes) => {
            let axis = |axis: &crate::syntax::Axis| match axis {
                crate::syntax::Axis::At(index) => show(index),
                crate::syntax::Axis::Range([from, to]) => format!("{}..{}", end(from), end(to)),
            };
            format!("{}[{}]", show(buffer), axes.iter().map(axis).collect::<Vec<_>>().join(" "))
        }
        ExprKind::Field(owner, name) => format!("{}.{name}", show(owner)),
        ExprKind::Reduce { op, counter, from, to, body, .. } => {
            format!("(Reduce{op:?} {counter} {} {} {})", show(from), show(to), show(body))
        }
    }
}

#[track_caller]
fn reads(cases: &[(&str, &str)]) {
    for (text, tree) in cases {
        assert_eq!(parse(text).as_ref().map(show), Ok(tree.to_string()), "{text}");
    }
}

#[test]
fn precedence_is_that_of_c() {
    reads(&[
        (
            "a || b && c | d ^ e & f == g < h << i + j * -k",
            "(Or a (And b (BitOr c (BitXor d (BitAnd e (Eq f (Lt g (Shl h (Add i (Mul j (Neg k)))))))))))",
        ),
        (
            "a % b - c >> d >= e != f & g ^ h | i && j || k",
            "(Or (And (BitOr (BitXor (BitAnd (Ne (Ge (Shr (Sub (Rem a b) c) d) e) f) g) h) i) j) k)",
        ),
        ("a - b - c / d / e", "(Sub (Sub a b) (Div (Div c d) e))"),
        ("a ? b : c ? d : e", "(If a b (If c d e))"),
        ("!~+x[0]", "(Not (BitNot x[0]))"),
        ("a < 0 == b < 0", "(Eq (Lt a 0) (Lt b 0))"),
        ("(a == b) == c", "(Eq (Eq a b) c)"),
        ("x ^ 5", "(BitXor x 5)"),
        ("0xff ^ 0x0f", "(BitXor 255 15)"),
        ("i >> 2 ^ i", "(BitXor (Shr i 2) i)"),
    ]);
}

#[test]
fn literals_have_their_values() {
    reads(&[
        ("0b11", "3"),
        ("0o17", "15"),
        ("1_000", "1000"),
        ("0xffff_ffff_ffff_ffff", "18446744073709551615"),
        ("0x1e+1", "(Add 30 1)"),
        ("1.5e-3", "0.0015"),
        ("1e3", "1000.0"),
        (".5 + 2.", "(Add 0.5 2.0)"),
        ("256 MiB", "268435456"),
        ("1.5KiB", "1536"),
        ("1.1 GB", "1100000000"),
        ("0.0001 KB", "0.1"),
        ("'a \"b\" é'", "'a \"b\" é'"),
        ("größe + 大きさ", "(Add größe 大きさ)"),
    ]);
}

#[test]
fn calls_parts_and_reductions() {
    reads(&[
        ("x[r, c]", "x[r c]"),
        ("x[4..68]", "x[4..68]"),
        ("x[n + 1..]", "x[(Add n 1)..]"),
        ("x[..2]", "x[..2]"),
        ("m[.., 3, 1.., 2..n]", "m[.. 3 1.. 2..n]"),
        ("target('a').instruction('b').latency", "target('a').instruction('b').latency"),
        ("sum(k in 0..n, a[k])", "(ReduceAdd k 0 n a[k])"),
        ("max(k in 0..n, min(k, 2))", "(ReduceMax k 0 n min(k 2))"),
    ]);
    assert_eq!(parse_list("4, f(1, 2)").unwrap().iter().map(show).collect::<Vec<_>>(), ["4", "f(1 2)"]);
    assert_eq!(parse(" (a + b) * c ").unwrap().range, 1..12);
}

#[test]
fn a_target_pattern_is_one_name() {
    reads(&[
        ("gfx94* || sm_80+", "(Or gfx94* sm_80+)"),
        ("!(gfx*)", "(Not gfx*)"),
        ("gfx90a:sramecc+:xnack- && hip", "(And gfx90a:sramecc+:xnack- hip)"),
        ("sm_80+ ? gfx9*:xnack+ : x", "(If sm_80+ gfx9*:xnack+ x)"),
        ("c ? gfx942 : x", "(If c gfx942 x)"),
        ("c ? gfx942:x+1", "(If c gfx942 (Add x 1))"),
        ("gfx942*2", "(Mul gfx942 2)"),
        ("sm_80+(n)", "(Add sm_80 n)"),
        ("sm_count+1", "(Add sm_count 1)"),
    ]);
}

#[test]
fn slips_are_refused_at_their_place_with_a_fix() {
    for (text, place, help) in [
        ("0 <= x <= 1", "<=", "&&"),
        ("a == b == c", "==", "&&"),
        ("2^20", "^", "`1 << 20`"),
        ("3 * 2 ^ 20", "^", "`1 << 20`"),
        ("10 ^ n", "^", "`pow(10, n)`"),
        ("1.5 * 10^-3", "^", "pow(10"),
        ("x ** 2", "**", "pow"),
        ("n = 4", "=", "=="),
        ("a and b", "and", "&&"),
        ("(a or b)", "or", "||"),
        ("not a", "a", "`!`"),
        ("not (a)", "not", "`!`"),
        ("x * 1.5f", "1.5f", "`1.5`"),
        ("017", "017", "0o17"),
        ("2x", "2x", "`*`"),
        ("2 (x)", "(", "`*`"),
        ("4 mib", "mib", "MiB"),
        ("0x", "0x", "0xff"),
        ("0b12", "0b12", "0b11"),
        ("1e999", "1e999", "inf"),
        ("a − b", "−", "`-`"),
        ("‘a’", "‘", "'text'"),
        ("'a", "'", "end it"),
        ("f(a", "(", "`)`"),
        ("a ? b", "?", "`:`"),
        ("a +", "+", "add the value"),
        ("1%", "%", "0.01"),
        ("x[1:4]", ":", "x[4..8]"),
        ("1,5", ",", "decimal point"),
        ("gfx90a:xnack", ":", "xnack+"),
        ("gfx942+", "+", "family"),
        ("mean(k in 0..n, k)", "mean", "sum("),
        ("", "", "empty"),
    ] {
        let error = parse(text).expect_err(text);
        assert_eq!(&text[error.range.clone()], place, "{text}");
        assert!(error.help.contains(help), "{text}: {error:?}");
    }
}

#[test]
fn depth_is_bounded() {
    assert!(parse(&["x"; 200].join(" + ")).is_ok());
    assert!(parse(&format!("{}x{}", "f(".repeat(90), ")".repeat(90))).is_ok());
    for piece in ["(", "-", "x + ", "x[", "f(", "a ? b : ", "x.", "a || b && c | d ^ e & f == g < h << i + j * ("] {
        let error = parse(&format!("{}x", piece.repeat(100_000))).unwrap_err();
        assert!(error.message.contains("deep"), "{piece}: {error:?}");
    }
}
