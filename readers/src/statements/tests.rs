use super::Statements;

/// The first line of each statement round `HERE`, outermost first.
fn around(cut: fn(&str) -> Statements, text: &str) -> Vec<String> {
    let statements = cut(text);
    let code = |index: usize| &text[statements.0[index].span.clone()];
    let around = statements.around(text.find("HERE").unwrap()).into_iter();
    around.map(|index| code(index).lines().next().unwrap().to_owned()).collect()
}

fn in_c(body: &str) -> Vec<String> {
    let text = format!("namespace n {{ struct S {{ void f() {{ a();\n{body}\nz(); }} }}; }}");
    around(Statements::of_c, &text)
}

#[test]
fn a_statement_of_c_lies_in_its_branches_and_loops() {
    let body = "#pragma unroll\nfor (int i = 0; i < n; i++)\nif (a) x(); else {\nHERE = 1;\n}";
    assert_eq!(in_c(body), ["for (int i = 0; i < n; i++)", "if (a) x(); else {", "HERE = 1;"]);
    assert_eq!(in_c("do {\nHERE();\n} while (x);"), ["do {", "HERE();"]);
}

#[test]
fn braces_in_values_text_and_comments_end_no_statement() {
    for line in [
        "int x = HERE(a, most<>{});",
        "T x{}, y{HERE};",
        "int HERE[] = {1, {2, 3}};",
        "HERE(\"};\", '}' /* }; */);",
        "auto x = HERE([&] { y(); });",
    ] {
        assert_eq!(in_c(line), [line]);
    }
}

#[test]
fn the_body_of_a_lambda_is_a_function_of_its_own_and_a_heading_is_no_statement() {
    assert_eq!(in_c("if (a) {\nauto f = [&] {\nHERE();\n};\n}"), ["HERE();"]);
    assert_eq!(around(Statements::of_c, "void HERE() { x(); }"), [""; 0]);
}

#[test]
fn a_statement_of_python_runs_on_through_brackets_and_text() {
    let text = "def f():\n    '''a\nb'''\n    for i in x:\n        y = g(\n  HERE)\n    z = 1\n";
    assert_eq!(around(Statements::of_python, text), ["for i in x:", "y = g("]);
}

#[test]
fn any_text_is_cut_into_spans_that_lie_in_it() {
    let text = "if (é) { do { for (;;) '\" } else /* \\\r\n #x ]) {{ def f(:\n\tx = '''";
    let deep = "{ if (a) ".repeat(100_000);
    let starts = text.char_indices().map(|(at, _)| &text[at..]);
    for text in starts.chain([&*deep]) {
        for cut in [Statements::of_c, Statements::of_python] {
            assert!(cut(text).0.iter().all(|it| text.get(it.span.clone()).is_some()));
        }
    }
}
