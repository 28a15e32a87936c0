//! Tells from a compiler's intermediate code, PTX or LLVM's, whether a target has lost a kernel that another has.
//!
//! The source cannot tell, since a test of `__CUDA_ARCH__` may as well choose between two ways to do the same work.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::arch::Gpu;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Writes,
    Reads,
    Prints,
    Traps,
}

/// A kernel, or a function that the kernels of other files can call.
pub struct Function {
    pub name: String,
    is_kernel: bool,
    effects: Vec<Effect>,
}

impl Function {
    fn has(&self, effect: Effect) -> bool {
        self.effects.contains(&effect)
    }
}

/// The patterns of one intermediate language.
struct Syntax {
    /// The start of any function, with its name as the last group.
    start: Regex,
    kernel: &'static str,
    /// What the start of a function that other files can call looks like.
    exported: Regex,
    statement_end: char,
    /// The first pattern that matches a statement gives its effects.
    statements: Vec<(Regex, &'static [Effect])>,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("this pattern is valid")
}

static PTX: LazyLock<Syntax> = LazyLock::new(|| Syntax {
    start: pattern(r"(?m)^(?:\.\w+\s+)*\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)"),
    kernel: ".entry",
    exported: pattern(r"^\.visible"),
    statement_end: ';',
    statements: vec![
        (pattern(r"\b(vprintf|__assertfail)\b"), &[Effect::Prints]),
        (pattern(r"\s(trap|brkpt)$"), &[Effect::Traps]),
        (pattern(r"\b(st|ld|atom|red|wmma)\.\S*(param|local|shared)"), &[]),
        (
            pattern(r"\b(atom\.|red\.|multimem\.|cp\.reduce\.|cp\.async\.bulk|call(\.uni)?\s)"),
            &[Effect::Reads, Effect::Writes],
        ),
        (pattern(r"\b(st|sust|wmma\.store)\."), &[Effect::Writes]),
        (pattern(r"\b(ld|ldu|tex|tld4|suld|wmma\.load|cp\.async)\."), &[Effect::Reads]),
    ],
});

static LLVM: LazyLock<Syntax> = LazyLock::new(|| Syntax {
    start: pattern(r"(?m)^(?:define|declare) [^@]*@([^(]+)"),
    kernel: "amdgpu_kernel",
    exported: pattern(r"^define (hidden|protected|dso_local)"),
    statement_end: '\n',
    statements: vec![
        (pattern(r"@(__ockl_(hostcall|f?printf)|__assert|printf)"), &[Effect::Prints]),
        (pattern(r"call .*@llvm\.(debug)?trap"), &[Effect::Traps]),
        // These address spaces hold shared memory, the kernel's arguments and the stack.
        (pattern(r"\b(store|load|atomicrmw|cmpxchg) .*addrspace\([345]\)"), &[]),
        (pattern(r"\b(atomicrmw|cmpxchg) |call .*@llvm\.\S*(atomic|memcpy|memmove)"), &[Effect::Reads, Effect::Writes]),
        (pattern(r"\bstore |call .*@llvm\.\S*(store|memset)"), &[Effect::Writes]),
        (pattern(r"\bload |call .*@llvm\.\S*load"), &[Effect::Reads]),
        (pattern(r"@(llvm\.|__ocml_|__ockl_)"), &[]),
        (pattern(r"\bcall "), &[Effect::Reads, Effect::Writes]),
    ],
});

pub fn read(text: &str, gpu: Gpu) -> Vec<Function> {
    let syntax = if gpu == Gpu::Cuda { &PTX } else { &LLVM };
    let starts: Vec<_> = syntax.start.captures_iter(text).collect();
    let ends = starts.iter().skip(1).map(|next| next.get_match().start()).chain([text.len()]);
    let effects_of = |statement: &str| {
        let rule = syntax.statements.iter().find(|(pattern, _)| pattern.is_match(statement));
        rule.map_or(&[][..], |(_, effects)| effects)
    };
    let mut functions = Vec::new();
    for (start, end) in starts.iter().zip(ends) {
        let is_kernel = start[0].contains(syntax.kernel);
        if is_kernel || syntax.exported.is_match(&start[0]) {
            // Declarations may follow the body, and name what it does not use.
            let body = &text[start.get_match().end()..end];
            let body = body.rsplit_once("\n}").map_or("", |(body, _)| body);
            let effects = body.split(syntax.statement_end).flat_map(effects_of).copied().collect();
            functions.push(Function { name: start[1].to_owned(), is_kernel, effects });
        }
    }
    functions
}

/// A function that works in `reference` and not in `tried`.
///
/// Functions are counted rather than paired. A project may have other kernels for other GPUs, and Thrust puts the target in their names.
pub fn first_lost<'a>(reference: &'a [Function], tried: &[Function]) -> Option<&'a Function> {
    let signs_of_work: [fn(&Function) -> bool; 4] = [
        |function| function.has(Effect::Writes),
        |function| function.has(Effect::Writes) && function.has(Effect::Reads),
        |function| function.has(Effect::Writes) && !function.has(Effect::Traps),
        |function| function.has(Effect::Writes) || function.has(Effect::Prints),
    ];
    signs_of_work.into_iter().find_map(|works| {
        let mut before = reference.iter().filter(|function| works(function));
        let after: Vec<_> = tried.iter().filter(|function| works(function)).map(|function| &function.name).collect();
        if before.clone().count() <= after.len() {
            return None;
        }
        before.find(|function| !after.contains(&&function.name))
    })
}

/// A kernel that writes nothing. CUB has one by design.
pub fn first_idle(functions: &[Function]) -> Option<&Function> {
    functions
        .iter()
        .find(|function| function.is_kernel && !function.has(Effect::Writes) && !function.name.contains("EmptyKernel"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ptx(bodies: &[(&str, &str)]) -> Vec<Function> {
        let entry = |(name, body): &(&str, &str)| {
            format!(
                ".visible .entry {name}(\n.param .u64 p\n)\n{{\nld.param.u64 %rd1, [p];\n{body}\nret;\n}}\n.extern .func vprintf\n;\n"
            )
        };
        read(&bodies.iter().map(entry).collect::<String>(), Gpu::Cuda)
    }

    #[test]
    fn a_kernel_is_lost_if_it_does_fewer_kinds_of_work() {
        let works = "ld.global.u32 %r1, [%rd1];\n{\n@%p1 st.global.u32 [%rd1], %r1;\n}";
        let prints = "st.local.u32 [%rd2], %r1;\n{ // callseq 0\ncall.uni (retval0),\nvprintf,\n(param0);\n}";
        let traps = format!("{works}\n@%p1 trap;");
        let cases: [(&[(&str, &str)], _); 8] = [
            (&[("k", "atom.global.add.u32 %r1, [%rd1], 1;")], None),
            (&[("k", "call.uni helper, (param0);")], None),
            (&[("k", ""), ("for_older_gpus", works)], None),
            (&[("k", "")], Some("k")),
            (&[], Some("k")),
            (&[("k", prints)], Some("k")),
            (&[("k", "st.global.u32 [%rd1], 0;")], Some("k")),
            (&[("k", &traps)], Some("k")),
        ];
        let reference = ptx(&[("always_empty", ""), ("k", works)]);
        for (tried, expected) in cases {
            assert_eq!(first_lost(&reference, &ptx(tried)).map(|function| &*function.name), expected, "{tried:?}");
        }
        assert!(first_idle(&ptx(&[("k", works), ("_ZN3cub11EmptyKernel", "")])).is_none());
        assert_eq!(first_idle(&ptx(&[("k", prints)])).unwrap().name, "k");
    }
}
