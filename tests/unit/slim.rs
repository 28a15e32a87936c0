//! What is dropped from preprocessed text. `tests/cli/slim.rs` shows that the rest means the same.

use proptest::prelude::*;

use super::*;

fn slimmed(library: &str, project: &str) -> Option<String> {
    let source = format!("# 1 \"a.cpp\"\n# 1 \"/t/c10/macros/Macros.h\" 1\n{library}\n# 2 \"a.cpp\" 2\n{project}\n");
    let headers = Headers { landmark: "c10/macros/Macros.h".into(), folders: vec!["c10".into()] };
    let slim = slim(&source, &headers)?;
    assert_eq!(slim.lines().count(), source.lines().count());
    let lines = slim.lines().skip(2).take(library.lines().count());
    Some(lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" "))
}

#[test]
fn only_what_nothing_can_find_is_dropped() {
    let cases = [
        ("int a(); int b();", "int x = b();", "int b();"),
        (
            "namespace n { int operator\"\"_a(char); }",
            "using n::operator\"\"_a;",
            "namespace n { int operator\"\"_a(char); }",
        ),
        (
            "namespace m { int a(); } namespace n { int a(); }",
            "int x = n::a();",
            "namespace m { } namespace n { int a(); }",
        ),
        (
            "inline int a() { return 1; } inline int b(int a) { return a; }",
            "int x = b(1);",
            "inline int b(int a) { return a; }",
        ),
        (
            "struct A { int f(); int g(); int n; }; inline int A::f() { return 1; }",
            "int x = A().g();",
            "struct A { int g(); int n; };",
        ),
        ("struct B; struct A { B* b; }; struct B {};", "A a;", "struct B; struct A { B* b; };"),
        ("struct B; struct A { B* b; }; struct B {};", "auto x = A().b;", "struct B; struct A { B* b; }; struct B {};"),
        ("struct A {}; struct B {}; int operator+(B&, A);", "A a;", "struct A {};"),
        (
            "struct A {}; template <class> struct T; template <> struct T<A> {};",
            "T<int>* t;",
            "template <class> struct T;",
        ),
        (
            "constexpr int a(1); extern int b; static int c = 1; int d() { return 1; }",
            "",
            "static int c = 1; int d() { return 1; }",
        ),
        ("typedef void (*f)(); struct {} a, b;", "", "typedef void (*f)(); struct {} a, b;"),
        (
            "template <class T> struct A { int f(); };",
            "template struct A<int>;",
            "template <class T> struct A { int f(); };",
        ),
        (
            "template <class T> requires requires(T t) { t.f(); } int a(T) { return 1; } int b();",
            "int x = b();",
            "int b();",
        ),
        (
            "#pragma nv_exec_check_disable\ninline void a() {\n#pragma unroll\n#pragma GCC diagnostic push\n}",
            "",
            "#pragma GCC diagnostic push",
        ),
    ];
    for (library, project, kept) in cases {
        assert_eq!(slimmed(library, project).unwrap(), kept, "{library}");
    }
}

#[test]
fn text_that_is_not_understood_stays_whole() {
    for project in ["int a() {", "char* a = \"", "int a", "}"] {
        assert_eq!(slimmed("int b();", project), None, "{project}");
    }
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 3000, ..crate::seeded() })]

    /// [`slimmed`] checks that every line keeps its number.
    #[test]
    fn no_text_is_a_fault(library in code(), project in code()) {
        slimmed(&library, &project);
    }
}

fn code() -> impl Strategy<Value = String> {
    let words = "a b a b :: < > , ; ; ; = : & ~ -> 1 \"\" \n struct enum template using namespace operator friend requires \
        static_assert typedef constexpr inline virtual try decltype extern";
    let word = proptest::sample::select(words.split(' ').map(str::to_owned).collect::<Vec<_>>());
    let piece = word.prop_recursive(3, 24, 6, |inner| {
        let pair = proptest::sample::select(&[("(", ")"), ("{", "}"), ("{", "};"), ("[", "]")][..]);
        (pair, proptest::collection::vec(inner, 0..6))
            .prop_map(|((open, close), all)| format!("{open} {} {close}", all.join(" ")))
    });
    proptest::collection::vec(piece, 0..10).prop_map(|pieces| pieces.join(" ") + " ;")
}
